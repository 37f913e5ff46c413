// Comes before every kernel of ours. Each argument of a kernel is a pointer or an i64.

typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define FUNCTION static __device__ __forceinline__

// The widest load and store.
struct __attribute__((aligned(16))) Pair {
    u64 low, high;
};

// A log holds a count of wrong words, and then the byte offset and the flipped bits of each of the first.
struct Flips {
    u64* log;
    // Once the log is full a thread counts by itself, or a dead memory chip would queue billions of atomics.
    u64 unlogged;

    __device__ void note(i64 offset, u64 bits) {
        if (!bits) return;
        if (unlogged || *(volatile u64*)log >= MOST_LOGGED) {
            unlogged++;
            return;
        }
        u64 slot = atomicAdd(log, 1ull);
        if (slot < MOST_LOGGED) {
            log[1 + 2 * slot] = offset;
            log[2 + 2 * slot] = bits;
        }
    }

    __device__ __forceinline__ void compare(i64 offset, Pair found, Pair right) {
        if ((found.low ^ right.low) | (found.high ^ right.high)) {
            note(offset, found.low ^ right.low);
            note(offset + 8, found.high ^ right.high);
        }
    }

    __device__ __forceinline__ void finish() {
        if (unlogged) atomicAdd(log, unlogged);
    }
};
