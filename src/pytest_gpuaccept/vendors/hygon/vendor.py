"""Where Hygon's cards differ from AMD's."""

from pytest_gpuaccept.runtime.machine import Machine, Search
from pytest_gpuaccept.system.pci import PciMatch
from pytest_gpuaccept.vendors.amd.smi_commands import AMD_SMI, ROCM_SMI, like_rocm_smi
from pytest_gpuaccept.vendors.amd.vendor import Amd, parse_smi
from pytest_gpuaccept.vendors.hygon.log_rules import HycuRules

HY_SMI = like_rocm_smi(
    "hy-smi", ("/opt/hyhal/bin", "/usr/local/hyhal/bin", "/opt/dtk/bin"), "--showmemeccinfo, --showrasinfo umc"
)


class Hygon(Amd):
    name = "hygon"
    pci = PciMatch("1d94", ("03", "0b40", "12"), or_file="mem_info_vram_total")
    smi_tools = (HY_SMI, ROCM_SMI)
    tools = tuple(tool.name for tool in smi_tools)
    parsers = dict.fromkeys(tools, parse_smi)
    settings_tool = HY_SMI.name
    kernel_modules = ("hycu", "hydcu", "amdgpu")
    device_files = ("kfd", "mkfd")
    log_rules = HycuRules

    def discover(self, search: Search) -> Machine:
        from pytest_gpuaccept.vendors.amd.discovery import find_cards

        if on_bus := search.cards_of(self.name):
            return find_cards(self, on_bus, self.smi_tools, search)
        if search.first_index:
            return Machine([])
        # Nobody has found a card, so only a tool can. On a visible bus AMD's would find a processor's own graphics.
        # Without one, a single search covers AMD's cards too, since rocm-smi lists those of either maker.
        return find_cards(self, [], [HY_SMI] if search.bus.is_visible() else [*self.smi_tools, AMD_SMI], search)


VENDOR = Hygon()
