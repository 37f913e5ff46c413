<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite hostname="vm" timestamp="2027-01-01T09:43:32+00:00" tests="95" failures="0" skipped="44" errors="0" name="gpuaccept" time="51.749">
    <properties>
      <property name="verdict" value="ACCEPTED" />
      <property name="profile" value="one-card" />
      <property name="level" value="quick" />
    </properties>
    <testcase classname="gpuaccept.test_inventory" name="test_gpu_count" time="0.002">
      <system-out>host inventory.gpu_count 1, limit = 1: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_inventory" name="test_chassis" time="0.001">
      <skipped message="not required, and cannot run: this machine reports none of this check's readings" />
    </testcase>
    <testcase classname="gpuaccept.test_inventory" name="test_card[gpu0]" time="0.001">
      <system-out>gpu0 model NVIDIA H200, limit NVIDIA H200: passed
gpu0 inventory.memory 140.4 GiB, limit &gt;= 131.1 GiB, &lt;= 155.1 GiB: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_inventory" name="test_software[gpu0]" time="0.001" />
    <testcase classname="gpuaccept.test_health" name="test_host_setup" time="0.001">
      <skipped message="does not apply: one card with no RDMA adapter needs neither shared nor locked memory" />
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_idle[gpu0]" time="0.002">
      <system-out>gpu0 idle.power 82.38 W, limit &lt;= 250 W: passed
gpu0 idle.power_of_limit 11.77%, limit &lt;= 40%: passed
gpu0 idle.temp_edge 33 °C, limit &lt;= 75 °C: passed
gpu0 idle_throttle.hw_slowdown 0, limit &lt;= 0: passed
gpu0 idle_throttle.sw_thermal 0, limit &lt;= 0: passed
gpu0 idle_throttle.hw_thermal 0, limit &lt;= 0: passed
gpu0 idle_throttle.power_brake 0, limit &lt;= 0: passed
gpu0 idle.other_processes 0, limit &lt;= 0: passed
gpu0 idle.temp_junction -: unknown
gpu0 idle.temp_mem 39 °C: recorded
gpu0 idle_throttle.sw_power_cap 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_memory_errors[gpu0]" time="0.002">
      <system-out>gpu0 ecc_mode enabled, limit enabled: passed
gpu0 recovery_action none, limit none: passed
gpu0 ecc.uncorrected 0, limit &lt;= 0: passed
gpu0 ecc.uncorrected_lifetime 0, limit &lt;= 0: passed
gpu0 remap.uncorrected 0, limit &lt;= 0: passed
gpu0 remap.pending 0, limit &lt;= 0: passed
gpu0 remap.failed 0, limit &lt;= 0: passed
gpu0 retired.pages -, limit &lt;= 0: unknown
gpu0 retired.pending -, limit &lt;= 0: unknown
gpu0 repair.pending 0, limit &lt;= 0: passed
gpu0 ecc.sram_threshold 0, limit &lt;= 0: passed
gpu0 ecc.unrepairable 0, limit &lt;= 0: passed
gpu0 inforom.corrupt 0, limit &lt;= 0: passed
gpu0 ecc.corrected 0: recorded
gpu0 ecc.corrected_lifetime 0: recorded
gpu0 remap.corrected 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_settings[gpu0]" time="0.001">
      <system-out>gpu0 mig_mode disabled, limit disabled: passed
gpu0 compute_mode default, limit default: passed
gpu0 persistence enabled, limit enabled: passed
gpu0 setting.power_limit 700 W, limit &gt;= 700 W: passed
gpu0 setting.application_clock 1980 MHz, limit &gt;= 1980 MHz: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_kernel_log[gpu0]" time="0.001">
      <system-out>gpu0 kernel_log.xid_hardware 0, limit &lt;= 0: passed
gpu0 kernel_log.xid_driver 0, limit &lt;= 0: passed
gpu0 kernel_log.xid_notice 0, limit &lt;= 0: passed
gpu0 kernel_log.aer_uncorrected 0, limit &lt;= 0: passed
gpu0 kernel_log.aer_corrected 0, limit &lt;= 0: passed
gpu0 kernel_log.xid_application 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_kernel_log_of_host" time="0.001">
      <system-out>host kernel_log.xid_hardware 0, limit &lt;= 0: passed
host kernel_log.xid_driver 0, limit &lt;= 0: passed
host kernel_log.xid_notice 0, limit &lt;= 0: passed
host kernel_log.sxid_fatal 0, limit &lt;= 0: passed
host kernel_log.aer_uncorrected 0, limit &lt;= 0: passed
host kernel_log.aer_corrected 0, limit &lt;= 0: passed
host kernel_log.host_uncorrected 0, limit &lt;= 0: passed
host kernel_log.host_earlier_boot 0, limit &lt;= 0: passed
host kernel_log.host_notice 0, limit &lt;= 0: passed
host kernel_log.log_gaps 0, limit &lt;= 0: passed
host kernel_log.xid_application 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_firmware" time="0.001">
      <skipped message="does not apply: no two like cards report their firmware version" />
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_pcie_link[gpu0]" time="0.002">
      <system-out>gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 pcie.replays 1: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_host" name="test_processors" time="0.003">
      <system-out>host host.sockets 1: recorded
host host.numa_nodes 1: recorded
host host.memory 125.8 GiB: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_host" name="test_stream" time="2.472">
      <system-out>host stream_wrong 0, limit &lt;= 0: passed
host stream.copy 131.8 GB/s: recorded
host stream.scale 122.9 GB/s: recorded
host stream.add 146.7 GB/s: recorded
host stream.triad 143.2 GB/s: recorded
host stream_best.copy 132.8 GB/s: recorded
host stream_time_mean.copy 33.1 ms: recorded
host stream_time_min.copy 32.34 ms: recorded
host stream_time_max.copy 34.38 ms: recorded
host stream_best.scale 123.1 GB/s: recorded
host stream_time_mean.scale 35.58 ms: recorded
host stream_time_min.scale 34.9 ms: recorded
host stream_time_max.scale 36.92 ms: recorded
host stream_best.add 146.9 GB/s: recorded
host stream_time_mean.add 44.31 ms: recorded
host stream_time_min.add 43.85 ms: recorded
host stream_time_max.add 45.18 ms: recorded
host stream_best.triad 145.5 GB/s: recorded
host stream_time_mean.triad 44.81 ms: recorded
host stream_time_min.triad 44.27 ms: recorded
host stream_time_max.triad 45.17 ms: recorded
host host_load.virtual 1: recorded
host host_load.others 0.03655: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_host" name="test_numa_nodes" time="0.956">
      <system-out>numa0 numa.memory_of_largest 100%, limit &gt;= 95%: passed
numa0 stream_wrong 0, limit &lt;= 0: passed
numa0 numa.memory 125.8 GiB: recorded
numa0 stream_numa.copy 131.8 GB/s: recorded
numa0 stream_numa.scale 122.9 GB/s: recorded
numa0 stream_numa.add 146.7 GB/s: recorded
numa0 stream_numa.triad 143.2 GB/s: recorded
numa0 numa.latency 90.89 ns: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-h2d]" time="0.893">
      <system-out>gpu0 bandwidth_wrong.h2d 0, limit &lt;= 0: passed
gpu0 bandwidth.h2d 55.57 GB/s, limit &gt;= 32 GB/s: passed
gpu0 bandwidth_of_link.h2d 88.18%, limit &gt;= 45%: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.link_fastest 54.47 GB/s: recorded
host host_load.memory_rate 100%: recorded
host host_load.virtual 1: recorded
host host_load.others 0.01132: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-d2h]" time="0.443">
      <system-out>gpu0 bandwidth_wrong.d2h 0, limit &lt;= 0: passed
gpu0 bandwidth.d2h 55.45 GB/s, limit &gt;= 32 GB/s: passed
gpu0 bandwidth_of_link.d2h 88%, limit &gt;= 45%: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.link_fastest 54.31 GB/s: recorded
host host_load.memory_rate 94.91%: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-bidirectional]" time="0.670">
      <system-out>gpu0 bandwidth_wrong.bidirectional 0, limit &lt;= 0: passed
gpu0 bandwidth.bidirectional 103.1 GB/s, limit &gt;= 40 GB/s: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth_of_link.bidirectional 81.83%: recorded
gpu0 bandwidth.link_fastest 54.47 GB/s: recorded
host host_load.memory_rate 95.45%: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-h2d_pageable]" time="0.501">
      <system-out>gpu0 bandwidth_wrong.h2d_pageable 0, limit &lt;= 0: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.h2d_pageable 10.19 GB/s: recorded
gpu0 bandwidth_of_link.h2d_pageable 16.17%: recorded
gpu0 bandwidth.link_fastest 54.45 GB/s: recorded
host host_load.memory_rate 96.8%: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-d2h_pageable]" time="0.489">
      <system-out>gpu0 bandwidth_wrong.d2h_pageable 0, limit &lt;= 0: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.d2h_pageable 17.93 GB/s: recorded
gpu0 bandwidth_of_link.d2h_pageable 28.45%: recorded
gpu0 bandwidth.link_fastest 54.47 GB/s: recorded
host host_load.memory_rate 91.96%: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-bidirectional_pageable]" time="1.013">
      <system-out>gpu0 bandwidth_wrong.bidirectional_pageable 0, limit &lt;= 0: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.bidirectional_pageable 24.68 GB/s: recorded
gpu0 bandwidth_of_link.bidirectional_pageable 19.58%: recorded
gpu0 bandwidth.link_fastest 54.45 GB/s: recorded
host host_load.memory_rate 98.93%: recorded
host host_load.virtual 1: recorded
host host_load.others 0.009965: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy_together[gpu0-h2d]" time="0.002">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy_together[gpu0-d2h]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy_together[gpu0-bidirectional]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device]" time="0.397">
      <system-out>gpu0 bandwidth_wrong.device 0, limit &lt;= 0: passed
gpu0 bandwidth.device 4276 GB/s, limit &gt;= 3650 GB/s: passed
gpu0 bandwidth_of_bus.device 88.83%, limit &gt;= 55%: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device_read]" time="0.382">
      <system-out>gpu0 bandwidth_wrong.device_read 0, limit &lt;= 0: passed
gpu0 bandwidth.device_read 4499 GB/s, limit &gt;= 3750 GB/s: passed
gpu0 bandwidth_of_bus.device_read 93.44%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device_write]" time="0.417">
      <system-out>gpu0 bandwidth_wrong.device_write 0, limit &lt;= 0: passed
gpu0 bandwidth.device_write 4644 GB/s, limit &gt;= 3900 GB/s: passed
gpu0 bandwidth_of_bus.device_write 96.45%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device_triad]" time="0.416">
      <system-out>gpu0 bandwidth_wrong.device_triad 0, limit &lt;= 0: passed
gpu0 bandwidth.device_triad 4371 GB/s, limit &gt;= 3650 GB/s: passed
gpu0 bandwidth_of_bus.device_triad 90.79%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-own_address]" time="0.178">
      <system-out>gpu0 memory_wrong.own_address 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 97.01%, limit &gt;= 80%: passed
gpu0 memory_rate.own_address 4537 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-moving_inversions]" time="0.477">
      <system-out>gpu0 memory_wrong.moving_inversions 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 97.02%, limit &gt;= 80%: passed
gpu0 memory_rate.moving_inversions 4140 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-walking_bits]" time="1.200">
      <system-out>gpu0 memory_wrong.walking_bits 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 97.02%, limit &gt;= 80%: passed
gpu0 memory_rate.walking_bits 4095 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-random]" time="0.208">
      <system-out>gpu0 memory_wrong.random 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 97.02%, limit &gt;= 80%: passed
gpu0 memory_rate.random 4316 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-retention]" time="0.407">
      <system-out>gpu0 memory_wrong.retention 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 97.02%, limit &gt;= 80%: passed
gpu0 memory_rate.retention 4315 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp64]" time="2.272">
      <system-out>gpu0 gemm_wrong.fp64 0, limit &lt;= 0: passed
gpu0 gemm.fp64 56.85 TFLOPS, limit &gt;= 50 TFLOPS: passed
gpu0 gemm_per_clock.fp64 252.2 FLOP/cycle, limit &gt;= 200 FLOP/cycle: passed
gpu0 gemm_products.fp64 609: recorded
gpu0 gemm_burst.fp64 64.91 TFLOPS: recorded
gpu0 gemm_per_watt.fp64 81.26 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp32]" time="2.146">
      <system-out>gpu0 gemm_wrong.fp32 0, limit &lt;= 0: passed
gpu0 gemm.fp32 49.96 TFLOPS, limit &gt;= 44 TFLOPS: passed
gpu0 gemm_per_clock.fp32 198.1 FLOP/cycle, limit &gt;= 175 FLOP/cycle: passed
gpu0 gemm_products.fp32 526: recorded
gpu0 gemm_burst.fp32 52.04 TFLOPS: recorded
gpu0 gemm_per_watt.fp32 71.71 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-tf32]" time="1.669">
      <system-out>gpu0 gemm_wrong.tf32 0, limit &lt;= 0: passed
gpu0 gemm.tf32 351.2 TFLOPS, limit &gt;= 305 TFLOPS: passed
gpu0 gemm_per_clock.tf32 1789 FLOP/cycle, limit &gt;= 1600 FLOP/cycle: passed
gpu0 gemm_products.tf32 3501: recorded
gpu0 gemm_burst.tf32 418.4 TFLOPS: recorded
gpu0 gemm_per_watt.tf32 505.8 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp16]" time="1.861">
      <system-out>gpu0 gemm_wrong.fp16 0, limit &lt;= 0: passed
gpu0 gemm.fp16 670.8 TFLOPS, limit &gt;= 575 TFLOPS: passed
gpu0 gemm_per_clock.fp16 3719 FLOP/cycle, limit &gt;= 3300 FLOP/cycle: passed
gpu0 gemm_products.fp16 1737: recorded
gpu0 gemm_burst.fp16 793.7 TFLOPS: recorded
gpu0 gemm_per_watt.fp16 975.9 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-bf16]" time="1.832">
      <system-out>gpu0 gemm_wrong.bf16 0, limit &lt;= 0: passed
gpu0 gemm.bf16 700.4 TFLOPS, limit &gt;= 600 TFLOPS: passed
gpu0 gemm_per_clock.bf16 3690 FLOP/cycle, limit &gt;= 3300 FLOP/cycle: passed
gpu0 gemm_products.bf16 1802: recorded
gpu0 gemm_burst.bf16 826.3 TFLOPS: recorded
gpu0 gemm_per_watt.bf16 1012 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp8]" time="1.813">
      <system-out>gpu0 gemm_wrong.fp8 0, limit &lt;= 0: passed
gpu0 gemm.fp8 1353 TFLOPS, limit &gt;= 1120 TFLOPS: passed
gpu0 gemm_per_clock.fp8 7367 FLOP/cycle, limit &gt;= 6200 FLOP/cycle: passed
gpu0 gemm_products.fp8 3487: recorded
gpu0 gemm_burst.fp8 1597 TFLOPS: recorded
gpu0 gemm_per_watt.fp8 1958 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-int8]" time="2.033">
      <system-out>gpu0 gemm_wrong.int8 0, limit &lt;= 0: passed
gpu0 gemm.int8 (cublaslt) 1355 TOPS, limit &gt;= 1080 TOPS: passed
gpu0 gemm_per_clock.int8 6558 OP/cycle, limit &gt;= 5800 OP/cycle: passed
gpu0 gemm_products.int8 13413: recorded
gpu0 gemm_burst.int8 1577 TOPS: recorded
gpu0 gemm_per_watt.int8 1947 GOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp4]" time="0.015">
      <skipped message="does not apply: sm90 has no fp4 arithmetic" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp64]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp32]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[tf32]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp16]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[bf16]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp8]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[int8]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp4]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_batched[gpu0-fp64]" time="0.744">
      <system-out>gpu0 gemm_batched_wrong.fp64 0, limit &lt;= 0: passed
gpu0 gemm_batched.fp64 53.79 TFLOPS, limit &gt;= 45 TFLOPS: passed
gpu0 gemm_batched_per_clock.fp64 245.6 FLOP/cycle, limit &gt;= 200 FLOP/cycle: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_batched[gpu0-fp32]" time="0.710">
      <system-out>gpu0 gemm_batched_wrong.fp32 0, limit &lt;= 0: passed
gpu0 gemm_batched.fp32 50.91 TFLOPS, limit &gt;= 42 TFLOPS: passed
gpu0 gemm_batched_per_clock.fp32 195.4 FLOP/cycle, limit &gt;= 175 FLOP/cycle: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_elementwise[gpu0-int32]" time="0.276">
      <system-out>gpu0 elementwise_wrong.int32 0, limit &lt;= 0: passed
gpu0 elementwise.int32 358.5 GOPS: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_elementwise[gpu0-int8]" time="0.322">
      <system-out>gpu0 elementwise_wrong.int8 0, limit &lt;= 0: passed
gpu0 elementwise.int8 1353 GOPS: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_elementwise[gpu0-int4_unpack]" time="0.273">
      <system-out>gpu0 elementwise_wrong.int4_unpack 0, limit &lt;= 0: passed
gpu0 elementwise.int4_unpack 1487 GOPS: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_launch_latency[gpu0]" time="0.103">
      <system-out>gpu0 launch.wrong 0, limit &lt;= 0: passed
gpu0 launch.latency 12.02 us: recorded
gpu0 launch.interval 5.779 us: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_multiprocessors[gpu0]" time="1.262">
      <system-out>gpu0 integrity_wrong.integer 0, limit &lt;= 0: passed
gpu0 integrity_wrong.registers 0, limit &lt;= 0: passed
gpu0 integrity_wrong.fp32 0, limit &lt;= 0: passed
gpu0 integrity_wrong.fp64 0, limit &lt;= 0: passed
gpu0 integrity_wrong.special 0, limit &lt;= 0: passed
gpu0 integrity_wrong.matrix 0, limit &lt;= 0: passed
gpu0 integrity_wrong.shared_memory 0, limit &lt;= 0: passed
gpu0 integrity_wrong.l1_cache 0, limit &lt;= 0: passed
gpu0 integrity_wrong.atomics 0, limit &lt;= 0: passed
gpu0 integrity.reached 132, limit &gt;= 132: passed
gpu0 integrity.slowest_sm 100.4%, limit &lt;= 115%: passed
gpu0 integrity_wrong.load 0, limit &lt;= 0: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay[gpu0-attention]" time="0.271">
      <system-out>gpu0 integrity_wrong.attention 0, limit &lt;= 0: passed
gpu0 integrity_fingerprint.attention 165610903257650: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay[gpu0-normalisation]" time="0.149">
      <system-out>gpu0 integrity_wrong.normalisation 0, limit &lt;= 0: passed
gpu0 integrity_fingerprint.normalisation 209847078774479: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay[gpu0-softmax]" time="0.104">
      <system-out>gpu0 integrity_wrong.softmax 0, limit &lt;= 0: passed
gpu0 integrity_fingerprint.softmax 38164572791965: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay[gpu0-reductions]" time="0.169">
      <system-out>gpu0 integrity_wrong.reductions 0, limit &lt;= 0: passed
gpu0 integrity_fingerprint.reductions 248487658934652: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay[gpu0-gather_scatter]" time="0.201">
      <system-out>gpu0 integrity_wrong.gather_scatter 0, limit &lt;= 0: passed
gpu0 integrity_fingerprint.gather_scatter 136729375680663: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay[gpu0-experts]" time="0.184">
      <system-out>gpu0 integrity_wrong.experts 0, limit &lt;= 0: passed
gpu0 integrity_fingerprint.experts 267011797383310: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay[gpu0-training]" time="0.324">
      <system-out>gpu0 integrity_wrong.training 0, limit &lt;= 0: passed
gpu0 integrity_fingerprint.training 241627730655829: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay_agreement[attention]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay_agreement[normalisation]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay_agreement[softmax]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay_agreement[reductions]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay_agreement[gather_scatter]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay_agreement[experts]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_integrity" name="test_replay_agreement[training]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_path[gpu0]" time="0.001">
      <skipped message="does not apply: no peer is known to be reached over PCIe" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_access[gpu0]" time="0.024">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_copy[gpu0]" time="0.005">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_staged[gpu0]" time="0.005">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_atomics[gpu0]" time="0.005">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nvlink" name="test_links[gpu0]" time="0.001">
      <skipped message="does not apply: the card has no links to other cards" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[all_reduce]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[all_gather]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[reduce_scatter]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[broadcast]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[sendrecv]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[alltoall]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_overlap" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_scaling" name="test_scaling" time="0.787">
      <system-out>gpu0 scaling.wrong 0, limit &lt;= 0: passed
gpus scaling.residual 0.01933, limit &lt;= 0.5: passed
gpu0 scaling.cg_bandwidth (built-in, nvrtc) 3881 GB/s, limit &gt;= 2200 GB/s: passed
gpus scaling.cg.1 3105 GFLOPS: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_training" name="test_training" time="4.226">
      <system-out>gpus training.parameters 1517 million, limit &gt;= 1450 million: passed
gpus training.jitter 3.095%, limit &lt;= 10%: passed
gpus training.of_peak 54.45%, limit &gt;= 46%: passed
gpus training.nonfinite 0, limit &lt;= 0: passed
gpus training.loss_fall 27.28%, limit &gt;= 1%: passed
gpus training.batch 8: recorded
gpus training.sequence 2048: recorded
gpus training.steps 7: recorded
gpus training.warmup 3: recorded
gpus training.step_time 297.5 ms: recorded
gpus training.tokens 55072 tokens/s: recorded
gpus training.samples 26.89 samples/s: recorded
gpus training.throughput 538.5 TFLOPS: recorded
gpus training.final_loss 7.726: recorded
gpu0 training.peak_memory 46.96 GiB: recorded
gpu0 training.own_time 287.6 ms: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_rdma" name="test_port_count" time="0.002">
      <skipped message="not required, and cannot run: no evidence: no RDMA port is active. Look at the adapters, and at site.rdma_ports" />
      <system-out>host rdma.ports 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_dcgm" name="test_dcgm[gpu0]" time="0.002">
      <skipped message="not required, and cannot run: dcgmi was not found. Install NVIDIA's package datacenter-gpu-manager, or give its path as site.tools.dcgmi.path" />
    </testcase>
    <testcase classname="gpuaccept.test_stress" name="test_stress[gpu0]" time="16.384">
      <system-out>gpu0 stress.wrong 0, limit &lt;= 0: passed
gpu0 stress.copy_wrong 0, limit &lt;= 0: passed
gpu0 stress.seconds 10.08 s, limit &gt;= 9.5 s: passed
gpu0 stress.throughput 694.3 TFLOPS, limit &gt;= 580 TFLOPS: passed
gpu0 stress.jitter 0.08961%, limit &lt;= 3%: passed
gpu0 stress.droop -0.1041%, limit &lt;= 10%: passed
gpu0 stress.power_mean 693 W, limit &gt;= 630 W: passed
gpu0 stress.power_of_limit 99%, limit &gt;= 50%: passed
gpu0 stress.per_clock 3651 FLOP/cycle, limit &gt;= 3300 FLOP/cycle: passed
gpu0 stress.memory_busy 91.82%, limit &gt;= 80%: passed
gpu0 stress.clock_lowest 1200 MHz, limit &gt;= 1000 MHz: passed
gpu0 stress.temp_edge 56 °C, limit &lt;= 87 °C: passed
gpu0 stress.temp_mem 59 °C, limit &lt;= 95 °C: passed
gpu0 stress.products 50397: recorded
gpu0 stress.pulsed_seconds 3.006 s: recorded
gpu0 stress.temp_junction -: unknown
gpu0 stress.idle_power 123.1 W: recorded
gpu0 stress.idle_temp 36.4 °C: recorded
gpu0 stress.cooling 13.45 °C: recorded
gpu0 stress.ramp_time 0.05498 s: recorded
gpu0 stress.overshoot 20.4%: recorded
gpu0 stress.ripple 49.26 W: recorded
gpu0 stress.pulse_swing 742.1 W: recorded
gpu0 stress.fall_time 0.07225 s: recorded
host host_load.virtual 1: recorded
host host_load.others 0: recorded
host host_load.stolen 0%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_stress" name="test_stress_balance" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_platform" name="test_bmc_sensors" time="0.001">
      <skipped message="not required, and cannot run: no BMC was found. If the server has one, load the modules ipmi_si and ipmi_devintf" />
    </testcase>
    <testcase classname="gpuaccept.test_platform" name="test_bmc_log" time="0.001">
      <skipped message="not required, and cannot run: no BMC was found. If the server has one, load the modules ipmi_si and ipmi_devintf" />
    </testcase>
    <testcase classname="gpuaccept.test_platform" name="test_drive_count" time="0.002">
      <skipped message="does not apply: there is no NVMe drive" />
      <system-out>host nvme.drives 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_platform" name="test_drive_links" time="0.002">
      <skipped message="does not apply: there is no NVMe drive" />
    </testcase>
    <testcase classname="gpuaccept.test_platform" name="test_drive_health" time="0.002">
      <skipped message="does not apply: there is no NVMe drive" />
    </testcase>
    <testcase classname="gpuaccept.test_platform" name="test_drive_reads" time="0.002">
      <skipped message="does not apply: there is no NVMe drive" />
    </testcase>
  </testsuite>
</testsuites>
