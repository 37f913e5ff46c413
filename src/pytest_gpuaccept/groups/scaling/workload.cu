// The conjugate gradient's three passes. Each block leaves its share of a dot product in `sums`.

#define PLANE ((i64)SIDE * SIDE)

struct __attribute__((aligned(16))) Doubles {
    double x, y;
};

// In a fixed order, so that a solve repeats itself.
FUNCTION void sum_over_block(double value, double* sums) {
    __shared__ double partial[THREADS];
    partial[threadIdx.x] = value;
    for (int half = THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

// For two neighbours in a row, the sums over the 3 x 3 points around them in their plane.
FUNCTION Doubles squares(const double* __restrict__ point, int x, int y) {
    Doubles total = {0, 0};
#pragma unroll
    for (int dy = -1; dy <= 1; dy++) {
        if (y + dy < 0 || y + dy >= SIDE) continue;
        const double* row = point + dy * SIDE;
        Doubles both = *(const Doubles*)row;
        total.x += both.x + both.y + (x > 0 ? row[-1] : 0);
        total.y += both.x + both.y + (x + 2 < SIDE ? row[2] : 0);
    }
    return total;
}

// Marches along z, so that each plane's sums serve three planes of the result. `p` begins with its halo.
KERNEL apply(const double* __restrict__ p, double* __restrict__ ap, double* sums) {
    int at = 2 * (blockIdx.x % TILES * THREADS + threadIdx.x), x = at % SIDE, y = at / SIDE;
    double dot = 0;
    if (at < PLANE) {
        i64 first = blockIdx.x / TILES * PLANES * PLANE + at;
        Doubles below = squares(p + first, x, y), here = squares(p + first + PLANE, x, y);
#pragma unroll 4
        for (int z = 0; z < PLANES; z++) {
            const double* point = p + first + (z + 1) * PLANE;
            Doubles above = squares(point + PLANE, x, y), centre = *(const Doubles*)point;
            Doubles value = {27 * centre.x - (below.x + here.x + above.x), 27 * centre.y - (below.y + here.y + above.y)};
            *(Doubles*)(ap + first + z * PLANE) = value;
            dot += centre.x * value.x + centre.y * value.y;
            below = here;
            here = above;
        }
    }
    sum_over_block(dot, sums);
}

// Each thread streams two pairs of points, a block's width apart.
FUNCTION i64 streamed(int n) { return ((i64)blockIdx.x * 2 + n) * THREADS + threadIdx.x; }

KERNEL reduce_residual(Doubles* __restrict__ r, const Doubles* __restrict__ ap, const double* alpha, double* sums) {
    double dot = 0, step = *alpha;
#pragma unroll
    for (int n = 0; n < 2; n++) {
        i64 at = streamed(n);
        if (at >= PLANE * SIDE / 2) break;
        Doubles old = r[at], change = ap[at], value = {old.x - step * change.x, old.y - step * change.y};
        r[at] = value;
        dot += value.x * value.x + value.y * value.y;
    }
    sum_over_block(dot, sums);
}

KERNEL advance(Doubles* __restrict__ x, Doubles* __restrict__ p, const Doubles* __restrict__ r, const double* alpha,
               const double* beta) {
    double step = *alpha, kept = *beta;
#pragma unroll
    for (int n = 0; n < 2; n++) {
        i64 at = streamed(n);
        if (at >= PLANE * SIDE / 2) break;
        Doubles direction = p[at], old = x[at], residual = r[at];
        x[at] = {old.x + step * direction.x, old.y + step * direction.y};
        p[at] = {residual.x + kept * direction.x, residual.y + kept * direction.y};
    }
}
