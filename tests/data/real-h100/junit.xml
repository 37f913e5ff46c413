<?xml version="1.0" encoding="utf-8"?>
<testsuites>
  <testsuite hostname="h100-vm" timestamp="2026-12-25T19:14:24+00:00" tests="72" failures="0" skipped="31" errors="0" name="gpuaccept" time="83.190">
    <properties>
      <property name="verdict" value="ACCEPTED" />
      <property name="profile" value="one-card" />
      <property name="level" value="quick" />
    </properties>
    <testcase classname="gpuaccept.test_inventory" name="test_gpu_count" time="0.005">
      <system-out>host inventory.gpu_count 1, limit = 1: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_inventory" name="test_chassis" time="0.004">
      <skipped message="not required, and cannot run: the machine tells nothing of what this check reads" />
    </testcase>
    <testcase classname="gpuaccept.test_inventory" name="test_card[gpu0]" time="0.004">
      <system-out>gpu0 model NVIDIA H100 80GB HBM3, limit NVIDIA H100 80GB HBM3: passed
gpu0 inventory.memory 79.65 GiB, limit &gt;= 74.4 GiB, &lt;= 88 GiB: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_inventory" name="test_software[gpu0]" time="6.006" />
    <testcase classname="gpuaccept.test_health" name="test_host_setup" time="0.004">
      <skipped message="does not apply: one card with no RDMA adapter needs neither shared nor locked memory" />
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_idle[gpu0]" time="0.006">
      <system-out>gpu0 idle.power 82.75 W, limit &lt;= 250 W: passed
gpu0 idle.temp_edge 58 °C, limit &lt;= 75 °C: passed
gpu0 idle_throttle.hw_slowdown 0, limit &lt;= 0: passed
gpu0 idle_throttle.sw_thermal 0, limit &lt;= 0: passed
gpu0 idle_throttle.hw_thermal 0, limit &lt;= 0: passed
gpu0 idle_throttle.power_brake 0, limit &lt;= 0: passed
gpu0 idle.other_processes 0, limit &lt;= 0: passed
gpu0 idle.temp_junction -: unknown
gpu0 idle.temp_mem 60 °C: recorded
gpu0 idle_throttle.sw_power_cap 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_memory_errors[gpu0]" time="0.005">
      <system-out>gpu0 ecc_mode enabled, limit enabled: passed
gpu0 recovery_action none, limit none: passed
gpu0 ecc.uncorrected 0, limit &lt;= 0: passed
gpu0 remap.uncorrected 0, limit &lt;= 0: passed
gpu0 remap.pending 0, limit &lt;= 0: passed
gpu0 remap.failed 0, limit &lt;= 0: passed
gpu0 retired.pages -, limit &lt;= 0: unknown
gpu0 retired.pending -, limit &lt;= 0: unknown
gpu0 ecc.corrected 0: recorded
gpu0 ecc.corrected_lifetime 0: recorded
gpu0 ecc.uncorrected_lifetime 0: recorded
gpu0 remap.corrected 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_settings[gpu0]" time="0.004">
      <system-out>gpu0 mig_mode disabled, limit disabled: passed
gpu0 compute_mode default, limit default: passed
gpu0 persistence enabled, limit enabled: passed
gpu0 setting.power_limit 700 W, limit &gt;= 700 W: passed
gpu0 setting.application_clock 1980 MHz, limit &gt;= 1980 MHz: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_kernel_log[gpu0]" time="0.004">
      <skipped message="not required, and cannot run: the kernel log cannot be read (/dev/kmsg: Operation not permitted)" />
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_kernel_log_of_host" time="0.003">
      <skipped message="not required, and cannot run: the kernel log cannot be read (/dev/kmsg: Operation not permitted)" />
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_firmware" time="0.002">
      <skipped message="does not apply: no two like cards tell their firmware" />
    </testcase>
    <testcase classname="gpuaccept.test_health" name="test_pcie_link[gpu0]" time="0.006">
      <system-out>gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 pcie.replays 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_host" name="test_processors" time="0.009">
      <system-out>host host.sockets 1: recorded
host host.numa_nodes 1: recorded
host host.memory 125.8 GiB: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_host" name="test_stream" time="3.525">
      <system-out>host stream_wrong 0, limit &lt;= 0: passed
host stream.copy 90.93 GB/s: recorded
host stream.scale 76.46 GB/s: recorded
host stream.add 91.52 GB/s: recorded
host stream.triad 93.27 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_host" name="test_numa_nodes" time="2.419">
      <system-out>numa0 numa.memory_of_largest 100%, limit &gt;= 95%: passed
numa0 stream_wrong 0, limit &lt;= 0: passed
numa0 numa.memory 125.8 GiB: recorded
numa0 stream_numa.copy 90.93 GB/s: recorded
numa0 stream_numa.scale 76.46 GB/s: recorded
numa0 stream_numa.add 91.52 GB/s: recorded
numa0 stream_numa.triad 93.27 GB/s: recorded
numa0 numa.latency 149 ns: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-h2d]" time="1.533">
      <system-out>gpu0 bandwidth_wrong.h2d 0, limit &lt;= 0: passed
gpu0 bandwidth.h2d 48.39 GB/s, limit &gt;= 32 GB/s: passed
gpu0 bandwidth_of_link.h2d 76.8%, limit &gt;= 45%: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-d2h]" time="0.726">
      <system-out>gpu0 bandwidth_wrong.d2h 0, limit &lt;= 0: passed
gpu0 bandwidth.d2h 52.98 GB/s, limit &gt;= 32 GB/s: passed
gpu0 bandwidth_of_link.d2h 84.08%, limit &gt;= 45%: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-bidirectional]" time="1.082">
      <system-out>gpu0 bandwidth_wrong.bidirectional 0, limit &lt;= 0: passed
gpu0 bandwidth.bidirectional 84.84 GB/s, limit &gt;= 40 GB/s: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth_of_link.bidirectional 67.32%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-h2d_pageable]" time="1.149">
      <system-out>gpu0 bandwidth_wrong.h2d_pageable 0, limit &lt;= 0: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.h2d_pageable 5.16 GB/s: recorded
gpu0 bandwidth_of_link.h2d_pageable 8.189%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-d2h_pageable]" time="0.891">
      <system-out>gpu0 bandwidth_wrong.d2h_pageable 0, limit &lt;= 0: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.d2h_pageable 11.87 GB/s: recorded
gpu0 bandwidth_of_link.d2h_pageable 18.84%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy[gpu0-bidirectional_pageable]" time="1.388">
      <system-out>gpu0 bandwidth_wrong.bidirectional_pageable 0, limit &lt;= 0: passed
gpu0 pcie.width 16, limit &gt;= 16: passed
gpu0 pcie.generation 5, limit &gt;= 5: passed
gpu0 bandwidth.bidirectional_pageable 9.317 GB/s: recorded
gpu0 bandwidth_of_link.bidirectional_pageable 7.392%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy_together[gpu0-h2d]" time="0.003">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy_together[gpu0-d2h]" time="0.002">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_host_copy_together[gpu0-bidirectional]" time="0.001">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device]" time="0.686">
      <system-out>gpu0 bandwidth_wrong.device 0, limit &lt;= 0: passed
gpu0 bandwidth.device 3018 GB/s, limit &gt;= 2650 GB/s: passed
gpu0 bandwidth_of_bus.device 90.02%, limit &gt;= 55%: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device_read]" time="0.612">
      <system-out>gpu0 bandwidth_wrong.device_read 0, limit &lt;= 0: passed
gpu0 bandwidth.device_read 3113 GB/s, limit &gt;= 2650 GB/s: passed
gpu0 bandwidth_of_bus.device_read 92.86%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device_write]" time="0.681">
      <system-out>gpu0 bandwidth_wrong.device_write 0, limit &lt;= 0: passed
gpu0 bandwidth.device_write 3285 GB/s, limit &gt;= 2750 GB/s: passed
gpu0 bandwidth_of_bus.device_write 98%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_bandwidth" name="test_device_bandwidth[gpu0-device_triad]" time="0.679">
      <system-out>gpu0 bandwidth_wrong.device_triad 0, limit &lt;= 0: passed
gpu0 bandwidth.device_triad 3050 GB/s, limit &gt;= 2650 GB/s: passed
gpu0 bandwidth_of_bus.device_triad 91%: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-own_address]" time="1.227">
      <system-out>gpu0 memory_wrong.own_address 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 96.67%, limit &gt;= 80%: passed
gpu0 memory_rate.own_address 3193 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-moving_inversions]" time="0.610">
      <system-out>gpu0 memory_wrong.moving_inversions 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 96.67%, limit &gt;= 80%: passed
gpu0 memory_rate.moving_inversions 2991 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-walking_bits]" time="1.207">
      <system-out>gpu0 memory_wrong.walking_bits 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 96.67%, limit &gt;= 80%: passed
gpu0 memory_rate.walking_bits 2972 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-random]" time="0.394">
      <system-out>gpu0 memory_wrong.random 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 96.67%, limit &gt;= 80%: passed
gpu0 memory_rate.random 3071 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_memory" name="test_memory[gpu0-retention]" time="0.603">
      <system-out>gpu0 memory_wrong.retention 0, limit &lt;= 0: passed
gpu0 memory.share_of_free 97.5%, limit &gt;= 95%: passed
gpu0 memory.share_of_total 96.67%, limit &gt;= 80%: passed
gpu0 memory_rate.retention 3067 GB/s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp64]" time="3.536">
      <system-out>gpu0 gemm_wrong.fp64 0, limit &lt;= 0: passed
gpu0 gemm.fp64 57.19 TFLOPS, limit &gt;= 50 TFLOPS: passed
gpu0 gemm_per_clock.fp64 252.7 FLOP/cycle, limit &gt;= 200 FLOP/cycle: passed
gpu0 gemm_burst.fp64 65.08 TFLOPS: recorded
gpu0 gemm_per_watt.fp64 81.57 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp32]" time="3.297">
      <system-out>gpu0 gemm_wrong.fp32 0, limit &lt;= 0: passed
gpu0 gemm.fp32 49.72 TFLOPS, limit &gt;= 44 TFLOPS: passed
gpu0 gemm_per_clock.fp32 198.6 FLOP/cycle, limit &gt;= 175 FLOP/cycle: passed
gpu0 gemm_burst.fp32 51.94 TFLOPS: recorded
gpu0 gemm_per_watt.fp32 71.03 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-tf32]" time="2.900">
      <system-out>gpu0 gemm_wrong.tf32 0, limit &lt;= 0: passed
gpu0 gemm.tf32 363.3 TFLOPS, limit &gt;= 305 TFLOPS: passed
gpu0 gemm_per_clock.tf32 1970 FLOP/cycle, limit &gt;= 1600 FLOP/cycle: passed
gpu0 gemm_burst.tf32 421.5 TFLOPS: recorded
gpu0 gemm_per_watt.tf32 520.4 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp16]" time="2.883">
      <system-out>gpu0 gemm_wrong.fp16 0, limit &lt;= 0: passed
gpu0 gemm.fp16 678.2 TFLOPS, limit &gt;= 575 TFLOPS: passed
gpu0 gemm_per_clock.fp16 3957 FLOP/cycle, limit &gt;= 3300 FLOP/cycle: passed
gpu0 gemm_burst.fp16 785.9 TFLOPS: recorded
gpu0 gemm_per_watt.fp16 984.9 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-bf16]" time="2.825">
      <system-out>gpu0 gemm_wrong.bf16 0, limit &lt;= 0: passed
gpu0 gemm.bf16 709.4 TFLOPS, limit &gt;= 600 TFLOPS: passed
gpu0 gemm_per_clock.bf16 3931 FLOP/cycle, limit &gt;= 3300 FLOP/cycle: passed
gpu0 gemm_burst.bf16 819.5 TFLOPS: recorded
gpu0 gemm_per_watt.bf16 1016 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-fp8]" time="2.691">
      <system-out>gpu0 gemm_wrong.fp8 0, limit &lt;= 0: passed
gpu0 gemm.fp8 1339 TFLOPS, limit &gt;= 1120 TFLOPS: passed
gpu0 gemm_per_clock.fp8 7603 FLOP/cycle, limit &gt;= 6200 FLOP/cycle: passed
gpu0 gemm_burst.fp8 1546 TFLOPS: recorded
gpu0 gemm_per_watt.fp8 1920 GFLOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm[gpu0-int8]" time="3.159">
      <system-out>gpu0 gemm_wrong.int8 0, limit &lt;= 0: passed
gpu0 gemm.int8 (cublaslt) 1369 TOPS, limit &gt;= 1080 TOPS: passed
gpu0 gemm_per_clock.int8 7187 OP/cycle, limit &gt;= 5800 OP/cycle: passed
gpu0 gemm_burst.int8 1579 TOPS: recorded
gpu0 gemm_per_watt.int8 1980 GOP/J: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp64]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp32]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[tf32]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp16]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[bf16]" time="0.003">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[fp8]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_spread[int8]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_batched[gpu0-fp64]" time="2.415">
      <system-out>gpu0 gemm_batched_wrong.fp64 0, limit &lt;= 0: passed
gpu0 gemm_batched.fp64 54.75 TFLOPS, limit &gt;= 45 TFLOPS: passed
gpu0 gemm_batched_per_clock.fp64 246.9 FLOP/cycle, limit &gt;= 200 FLOP/cycle: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_gemm_batched[gpu0-fp32]" time="1.789">
      <system-out>gpu0 gemm_batched_wrong.fp32 0, limit &lt;= 0: passed
gpu0 gemm_batched.fp32 50.97 TFLOPS, limit &gt;= 42 TFLOPS: passed
gpu0 gemm_batched_per_clock.fp32 195 FLOP/cycle, limit &gt;= 175 FLOP/cycle: passed</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_elementwise[gpu0-int32]" time="0.348">
      <system-out>gpu0 elementwise_wrong.int32 0, limit &lt;= 0: passed
gpu0 elementwise.int32 251.5 GOPS: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_elementwise[gpu0-int8]" time="0.423">
      <system-out>gpu0 elementwise_wrong.int8 0, limit &lt;= 0: passed
gpu0 elementwise.int8 980.3 GOPS: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_elementwise[gpu0-int4_unpack]" time="0.412">
      <system-out>gpu0 elementwise_wrong.int4_unpack 0, limit &lt;= 0: passed
gpu0 elementwise.int4_unpack 1196 GOPS: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_compute" name="test_launch_latency[gpu0]" time="0.115">
      <system-out>gpu0 launch.wrong 0, limit &lt;= 0: passed
gpu0 launch.latency 25.43 us: recorded
gpu0 launch.interval 12.99 us: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_path[gpu0]" time="0.004">
      <skipped message="does not apply: no peer is known to be reached over PCIe" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_access[gpu0]" time="0.054">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_copy[gpu0]" time="0.012">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_staged[gpu0]" time="0.011">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_p2p" name="test_peer_atomics[gpu0]" time="0.010">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nvlink" name="test_links[gpu0]" time="0.004">
      <skipped message="does not apply: the card has no links to other cards" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[all_reduce]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[all_gather]" time="0.003">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[reduce_scatter]" time="0.003">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[broadcast]" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[sendrecv]" time="0.003">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_collective[alltoall]" time="0.003">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_nccl" name="test_overlap" time="0.003">
      <skipped message="does not apply: there is only one card" />
    </testcase>
    <testcase classname="gpuaccept.test_scaling" name="test_scaling" time="0.958">
      <system-out>gpu0 scaling.wrong 0, limit &lt;= 0: passed
gpus scaling.residual 0.01933, limit &lt;= 0.5: passed
gpu0 scaling.cg_bandwidth (built-in, triton) 2793 GB/s, limit &gt;= 2200 GB/s: passed
gpus scaling.cg.1 2234 GFLOPS: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_training" name="test_training" time="12.742">
      <system-out>gpus training.parameters 1517 million, limit &gt;= 1450 million: passed
gpus training.jitter 1.814%, limit &lt;= 10%: passed
gpus training.of_peak 53.38%, limit &gt;= 46%: passed
gpus training.nonfinite 0, limit &lt;= 0: passed
gpus training.loss_fall 31.36%, limit &gt;= 1%: passed
gpus training.batch 8: recorded
gpus training.sequence 2048: recorded
gpus training.steps 10: recorded
gpus training.warmup 3: recorded
gpus training.step_time 303.5 ms: recorded
gpus training.tokens 53990 tokens/s: recorded
gpus training.samples 26.36 samples/s: recorded
gpus training.throughput 527.9 TFLOPS: recorded
gpus training.final_loss 7.145: recorded
gpu0 training.peak_memory 44.13 GiB: recorded
gpu0 training.own_time 290.7 ms: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_rdma" name="test_port_count" time="0.004">
      <skipped message="not required, and cannot run: no evidence: no RDMA port is active. Look at the adapters, and at site.rdma_ports" />
      <system-out>host rdma.ports 0: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_dcgm" name="test_dcgm[gpu0]" time="0.003">
      <skipped message="not required, and cannot run: dcgmi was not found. Install NVIDIA's package datacenter-gpu-manager, or give its path as site.tools.dcgmi.path" />
    </testcase>
    <testcase classname="gpuaccept.test_stress" name="test_stress[gpu0]" time="17.059">
      <system-out>gpu0 stress.wrong 0, limit &lt;= 0: passed
gpu0 stress.throughput 708.9 TFLOPS, limit &gt;= 580 TFLOPS: passed
gpu0 stress.jitter 0.1333%, limit &lt;= 3%: passed
gpu0 stress.droop 0.2402%, limit &lt;= 10%: passed
gpu0 stress.power_mean 698.1 W, limit &gt;= 630 W: passed
gpu0 stress.power_of_limit 99.72%, limit &gt;= 50%: passed
gpu0 stress.per_clock 3966 FLOP/cycle, limit &gt;= 3300 FLOP/cycle: passed
gpu0 stress.clock_lowest 1230 MHz, limit &gt;= 1000 MHz: passed
gpu0 stress.temp_edge 82 °C, limit &lt;= 87 °C: passed
gpu0 stress.temp_mem 72 °C, limit &lt;= 95 °C: passed
gpu0 stress.products 29674: recorded
gpu0 stress.temp_junction -: unknown
gpu0 stress.idle_power 145.5 W: recorded
gpu0 stress.idle_temp 60.53 °C: recorded
gpu0 stress.cooling 15.99 °C: recorded
gpu0 stress.ramp_time 0.09523 s: recorded
gpu0 stress.overshoot 25.26%: recorded
gpu0 stress.ripple 45.13 W: recorded
gpu0 stress.pulse_swing 775.7 W: recorded
gpu0 stress.fall_time 0.1349 s: recorded</system-out>
    </testcase>
    <testcase classname="gpuaccept.test_stress" name="test_stress_balance" time="0.004">
      <skipped message="does not apply: there is only one card" />
    </testcase>
  </testsuite>
</testsuites>
