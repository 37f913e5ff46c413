// Enough of CUDA for g++ to run the product's kernels: a block at a time, and its threads as coroutines.
#include <cmath>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx;
static long long cycles;
// Set from outside: the count of multiprocessors that get blocks, and one that is slow.
extern "C" { int multiprocessors = 132, slow_multiprocessor = -1; }

static unsigned multiprocessor() { return blockIdx.x % multiprocessors; }
static long long clock64() { return threadIdx.x ? cycles : cycles += (multiprocessor() == slow_multiprocessor ? 3 : 2) << 23; }

template <class To, class From> To same_bits(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
static unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
static float __uint_as_float(unsigned x) { return same_bits<float>(x); }
static long long __double_as_longlong(double x) { return same_bits<long long>(x); }
static double __longlong_as_double(long long x) { return same_bits<double>(x); }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned __brev(unsigned a) { unsigned r = 0; for (int n = 0; n < 32; n++) r = r << 1 | (a >> n & 1); return r; }
static float rsqrtf(float x) { return 1 / sqrtf(x); }
static float __fdividef(float a, float b) { return a / b; }
#define __popc __builtin_popcount
#define __clz __builtin_clz
#define __sinf sinf
#define __cosf cosf
#define __expf expf
#define __logf logf
template <class T> T atomicAdd(T* at, T value) { T old = *at; *at += value; return old; }
template <class T> void atomicXor(T* at, T value) { *at ^= value; }
template <class T> void atomicMax(T* at, T value) { if (value > *at) *at = value; }

static unsigned* shared_memory() { static unsigned words[16 * 1024]; return words; }

template <class Draw, class Take> void multiply_in_each_format(Draw a, Draw b, Take take) {
    take(8 * __uint_as_float(a.tf32()) * __uint_as_float(b.tf32()), 8);
    take(4 * a.fp64() * b.fp64(), 4);
}

typedef long long Word;
typedef void Kernel(Word, Word, Word, Word, Word, Word, Word, Word, Word);
static Kernel* kernel;
static Word* given;
static jmp_buf scheduler, paused[256];
static bool finished;

// _longjmp, since swapcontext makes a system call each time.
static void __syncthreads() { if (!_setjmp(paused[threadIdx.x])) _longjmp(scheduler, 1); }
static void call() { kernel(given[0], given[1], given[2], given[3], given[4], given[5], given[6], given[7], given[8]); }
static void serve() { for (;; call(), finished = true) __syncthreads(); }
static void resume() { if (!_setjmp(scheduler)) _longjmp(paused[threadIdx.x], 1); }
static void begin() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(1 << 15), 0, 1 << 15};
    makecontext(&context, serve, 0);
    if (!_setjmp(scheduler)) setcontext(&context);
}

extern "C" void launch(Kernel* function, unsigned blocks, Word* arguments, bool has_barriers) {
    static bool begun;
    kernel = function, given = arguments;
    for (threadIdx.x = 0; !begun && threadIdx.x < 256; threadIdx.x++) begin();
    begun = true;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (finished = false; !finished; finished |= !has_barriers)
            for (threadIdx.x = 0; threadIdx.x < 256; threadIdx.x++) has_barriers ? resume() : call();
}
