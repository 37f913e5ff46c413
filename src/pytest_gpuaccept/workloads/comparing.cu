// Compare `count` copies, which lie one after another, with their original. Offsets run on from `first_offset`.
KERNEL compare_copies(const Pair* copies, const Pair* original, i64 pairs, i64 count, i64 first_offset, u64* log) {
    i64 at = (i64)blockIdx.x * THREADS + threadIdx.x;
    if (at >= pairs) return;
    Pair right = original[at];
    Flips flips = {log, 0};
    i64 copy = 0;
    // Four loads in flight, which the memory needs for its full speed.
    for (; copy + 4 <= count; copy += 4) {
        Pair found[4];
#pragma unroll
        for (int n = 0; n < 4; n++) found[n] = copies[(copy + n) * pairs + at];
#pragma unroll
        for (int n = 0; n < 4; n++) flips.compare(first_offset + ((copy + n) * pairs + at) * 16, found[n], right);
    }
    for (; copy < count; copy++) flips.compare(first_offset + (copy * pairs + at) * 16, copies[copy * pairs + at], right);
    flips.finish();
}
