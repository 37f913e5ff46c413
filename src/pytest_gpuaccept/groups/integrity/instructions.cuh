// What CUDA and HIP spell differently. `take` gets each sum of a matrix product, and how many products it has.

FUNCTION u32* shared_memory() {
    extern __shared__ u32 dynamic[];
    return dynamic;
}

#define MULTIPLY template <class Draw, class Take> FUNCTION void multiply_in_each_format(Draw a, Draw b, Take take)

#ifdef __CUDA_ARCH__

FUNCTION u32 multiprocessor() {
    u32 id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    return id;
}

#define MMA(instruction, Sum, sum_in, zero, format, depth)                                                     \
    {                                                                                                          \
        Sum d[4];                                                                                              \
        asm volatile("mma.sync.aligned." instruction " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {" zero "," zero \
                     "," zero "," zero "};"                                                                    \
                     : sum_in(d[0]), sum_in(d[1]), sum_in(d[2]), sum_in(d[3])                                  \
                     : "r"(a.format()), "r"(a.format()), "r"(a.format()), "r"(a.format()), "r"(b.format()),    \
                       "r"(b.format()));                                                                       \
        for (int n = 0; n < 4; n++) take(d[n], depth);                                                         \
    }

MULTIPLY {
#if __CUDA_ARCH__ >= 800
    MMA("m16n8k16.row.col.f32.f16.f16.f32", float, "=f", "0f00000000", fp16, 16)
    MMA("m16n8k16.row.col.f32.bf16.bf16.f32", float, "=f", "0f00000000", bf16, 16)
    MMA("m16n8k8.row.col.f32.tf32.tf32.f32", float, "=f", "0f00000000", tf32, 8)
    MMA("m16n8k32.row.col.s32.s8.s8.s32", u32, "=r", "0", int8, 32)
    double d[2] = {};
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+d"(d[0]), "+d"(d[1])
                 : "d"(a.fp64()), "d"(b.fp64()));
    for (int n = 0; n < 2; n++) take(d[n], 4);
#elif __CUDA_ARCH__ >= 700
    float d[8] = {};
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, "
                 "{%0,%1,%2,%3,%4,%5,%6,%7};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
                 : "r"(a.fp16()), "r"(a.fp16()), "r"(b.fp16()), "r"(b.fp16()));
    for (int n = 0; n < 8; n++) take(d[n], 4);
#endif
}

#else

// HIP's own __smid leaves out the shader array and the die, and so gives several compute units one number.
FUNCTION u32 multiprocessor() {
#if defined(__GFX9__)
    // Bits 8 to 15 of HW_ID: the compute unit, its array and its engine.
    u32 id = __builtin_amdgcn_s_getreg(7 << 11 | 8 << 6 | 4);
#if defined(__gfx942__) || defined(__gfx950__)
    // Bits 0 to 3 of XCC_ID.
    id |= __builtin_amdgcn_s_getreg(3 << 11 | 20) << 8;
#endif
    return id;
#else
    return __smid();
#endif
}

#if HAS_MATRIX_UNIT
typedef _Float16 Halves __attribute__((ext_vector_type(4)));
typedef float Singles __attribute__((ext_vector_type(4)));
typedef double Doubles __attribute__((ext_vector_type(4)));

template <class Draw>
FUNCTION Halves halves(Draw& draw) {
    u64 low = draw.fp16();
    return __builtin_bit_cast(Halves, low | (u64)draw.fp16() << 32);
}

MULTIPLY {
    Singles of_halves = __builtin_amdgcn_mfma_f32_16x16x16f16(halves(a), halves(b), Singles{}, 0, 0, 0);
    float x = __uint_as_float(a.tf32()), y = __uint_as_float(b.tf32());
    Singles of_singles = __builtin_amdgcn_mfma_f32_16x16x4f32(x, y, Singles{}, 0, 0, 0);
    Doubles of_doubles = __builtin_amdgcn_mfma_f64_16x16x4f64(a.fp64(), b.fp64(), Doubles{}, 0, 0, 0);
    for (int n = 0; n < 4; n++) {
        take((float)of_halves[n], 16);
        take((float)of_singles[n], 4);
        take((double)of_doubles[n], 4);
    }
}
#endif

#endif
