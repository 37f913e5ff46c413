// Hold the stream until the host sets flags[0], so that what it queues meanwhile runs back to back.
// Gives up after `most_cycles`, and sets flags[1] only if it was released.
KERNEL wait_for_host(volatile i64* flags, i64 most_cycles) {
    if (threadIdx.x) return;
    i64 began = clock64();
    while (!flags[0] && clock64() - began < most_cycles) {
    }
    flags[1] = flags[0];
}
