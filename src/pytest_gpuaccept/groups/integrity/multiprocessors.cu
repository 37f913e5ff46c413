// The same work on every multiprocessor, through one unit at a time. known_answers.py does the first rounds too.

#include "instructions.cuh"

#define ODD 0x9E3779B1u

struct Random {
    u32 state;

    __device__ __forceinline__ u32 operator()() {
        state = state * 1664525u + 1013904223u;
        return state ^ state >> 15;
    }
};

// The CPU can work out what is `exact`. What it cannot is compared only between multiprocessors.
template <bool KNOWN>
struct Digest {
    u32 value;

    __device__ __forceinline__ void exact(u32 bits) { value = (value << 5 | value >> 27) * ODD + bits; }
    __device__ __forceinline__ void exact(double number) {
        u64 bits = __double_as_longlong(number);
        exact((u32)bits);
        exact((u32)(bits >> 32));
    }
    __device__ __forceinline__ void approximate(float number) {
        if (!KNOWN) exact(__float_as_uint(number));
    }
};

struct Work {
    // Of this thread, and one that all threads share.
    Random own, common;
    const u32* table;
    u32 words;
};

#define ROUND template <bool KNOWN> __device__ __forceinline__ void round(Work& work, Digest<KNOWN>& digest)

struct Integer {
    ROUND {
        u32 a = work.own(), b = work.own();
        digest.exact(a * b + __umulhi(a, b));
        digest.exact((a >> (b & 31)) + (a < b ? a : b));
        digest.exact(__brev(a) + __popc(b) + __clz(a | 1));
        digest.exact(a % (b >> 12 | 1));
    }
};

// Either sign, any mantissa, and 2^EXPONENT_BITS exponents around zero.
template <int EXPONENT_BITS>
FUNCTION float single(u32 bits) {
    u32 lowest = 127 - (1 << EXPONENT_BITS) / 2;
    return __uint_as_float((bits & (0x80000000u | (1u << (23 + EXPONENT_BITS)) - 1)) + (lowest << 23));
}

template <int EXPONENT_BITS>
FUNCTION double wide(Random& random) {
    u32 lowest = 1023 - (1 << EXPONENT_BITS) / 2;
    u64 high = (random() & (0x80000000u | (1u << (20 + EXPONENT_BITS)) - 1)) + (lowest << 20);
    return __longlong_as_double(high << 32 | random());
}

struct Fp32 {
    ROUND {
        float a = single<6>(work.own()), b = single<6>(work.own()), near_one = single<1>(work.own());
        float x = fmaf(a, near_one, a), y = fmaf(x, b, a), z = fmaf(y, near_one, y);
        digest.exact(__float_as_uint(x));
        digest.exact(__float_as_uint(y));
        digest.exact(__float_as_uint(z));
    }
};

struct Fp64 {
    ROUND {
        double a = wide<9>(work.own);
        double b = wide<9>(work.own);
        double near_one = wide<1>(work.own);
        double x = fma(a, near_one, a), y = fma(x, b, a), z = fma(y, near_one, y);
        digest.exact(x);
        digest.exact(y);
        digest.exact(z);
    }
};

// No standard fixes these functions' last bits, so the known answer is that each undoes its inverse.
struct Special {
    ROUND {
        u32 bits = work.own();
        if (KNOWN) {
            float n = (bits >> 22) + 1, sine = __sinf(n / 512), cosine = __cosf(n / 512);
            digest.exact((u32)(__expf(__logf(n)) + 0.5f));
            digest.exact((u32)(rsqrtf(n * n) * n * n + 0.5f));
            digest.exact((u32)(__fdividef(n * n, n) + 0.5f));
            digest.exact((u32)((sine * sine + cosine * cosine) * n + 0.5f));
        }
        float x = single<3>(bits), any_size = fabsf(single<7>(bits));
        digest.approximate(__expf(x));
        digest.approximate(__sinf(x));
        digest.approximate(__cosf(x));
        digest.approximate(__logf(any_size));
        digest.approximate(rsqrtf(any_size));
        digest.approximate(__fdividef(1, any_size));
    }
};

#if HAS_MATRIX_UNIT
// Matrices full of one small number, whose product is known however the unit deals them to its threads.
struct Uniform {
    u32 number;

    __device__ u32 tf32() { return __float_as_uint((float)number); }
    __device__ u32 fp16() { return ((tf32() >> 13) - (112 << 10)) * 0x10001; }
    __device__ u32 bf16() { return (tf32() >> 16) * 0x10001; }
    __device__ u32 int8() { return number * 0x01010101; }
    __device__ double fp64() { return number; }
};

struct Varied {
    Random& random;

    __device__ u32 tf32() { return __float_as_uint(single<4>(random())); }
    __device__ u32 fp16() { return (random() & 0x9FFF9FFF) + 0x2C002C00; }
    __device__ u32 bf16() { return (random() & 0x87FF87FF) + 0x3B803B80; }
    __device__ u32 int8() { return random(); }
    __device__ double fp64() { return wide<4>(random); }
};

struct Matrix {
    ROUND {
        if (KNOWN) {
            u32 x = (work.common() >> 26) + 1, y = (work.common() >> 26) + 1, wrong = 0;
            multiply_in_each_format(Uniform{x}, Uniform{y}, [&](auto sum, int depth) { wrong += sum != depth * x * y; });
            digest.exact(x * y + (wrong << 16));
        } else {
            multiply_in_each_format(Varied{work.own}, Varied{work.own}, [&](auto sum, int) { take(digest, sum); });
        }
    }

    template <class D> FUNCTION void take(D& digest, float sum) { digest.approximate(sum); }
    template <class D, class Sum> FUNCTION void take(D& digest, Sum sum) { digest.exact(sum); }
};
#endif

// All of it. Each word is read by another warp than wrote it.
struct SharedMemory {
    ROUND {
        u32 *memory = shared_memory(), key = work.common(), sum = 0;
        for (u32 at = threadIdx.x; at < work.words; at += THREADS) memory[at] = (key + at) * ODD;
        __syncthreads();
        for (u32 at = THREADS - 1 - threadIdx.x; at < work.words; at += THREADS) sum += memory[at];
        __syncthreads();
        digest.exact(sum);
    }
};

// Nearly the whole register file stays live from round to round, and each register feeds the next.
struct Registers {
    u32 held[REGISTERS];

    __device__ __forceinline__ Registers() {
#pragma unroll
        for (int n = 0; n < REGISTERS; n++) held[n] = n;
    }

    ROUND {
        u32 carried = work.own();
#pragma unroll
        for (int n = 0; n < REGISTERS; n++) carried = held[n] = held[n] * ODD + (carried ^ carried >> 13);
        digest.exact(carried);
    }
};

// A table that fits the cache, and so is read from there after the first round.
struct L1Cache {
    ROUND {
        u32 sum = 0;
        for (u32 at = (threadIdx.x + work.common()) % THREADS; at < work.words; at += THREADS) sum += work.table[at];
        digest.exact(sum);
    }
};

struct Atomics {
    ROUND {
        u32 *bins = shared_memory(), value = work.own(), bin = value >> 27;
        if (threadIdx.x < 96) bins[threadIdx.x] = 0;
        __syncthreads();
        atomicAdd(bins + bin, value);
        atomicXor(bins + 32 + bin, value);
        atomicMax(bins + 64 + bin, value);
        __syncthreads();
        digest.exact(bins[threadIdx.x % 96]);
        __syncthreads();
    }
};

// A block's results: its multiprocessor, its cycles, its threads that finished, and each one's two digests.
template <class Unit>
FUNCTION void screen(u64* results, const u32* table, u32 words, u32 seed, u32 launch, u32 rounds) {
    results += (i64)blockIdx.x * (3 + 2 * THREADS);
    Work work = {{seed + (threadIdx.x + 1) * ODD}, {seed}, table, words};
    Unit unit;
    Digest<true> known = {0};
#pragma unroll 1
    for (int n = 0; n < KNOWN_ROUNDS; n++) unit.round(work, known);

    work.own.state += launch;
    work.common.state += launch;
    Digest<false> all = {0};
    __syncthreads();
    i64 began = clock64();
#pragma unroll 1
    for (u32 n = 0; n < rounds; n++) unit.round(work, all);
    results[3 + threadIdx.x] = known.value;
    results[3 + THREADS + threadIdx.x] = all.value;
    __syncthreads();
    if (threadIdx.x == 0) {
        results[0] = multiprocessor();
        results[1] = clock64() - began;
    }
    atomicAdd(results + 2, 1ull);
}

#define SCREEN(name, Unit)                                                                           \
    KERNEL screen_##name(u64* results, const u32* table, i64 words, i64 seed, i64 launch, i64 rounds) { \
        screen<Unit>(results, table, words, seed, launch, rounds);                                   \
    }

SCREEN(integer, Integer)
SCREEN(fp32, Fp32)
SCREEN(fp64, Fp64)
SCREEN(special, Special)
#if HAS_MATRIX_UNIT
SCREEN(matrix, Matrix)
#endif
SCREEN(shared_memory, SharedMemory)
SCREEN(registers, Registers)
SCREEN(l1_cache, L1Cache)
SCREEN(atomics, Atomics)
