"""Finding the GPUs: NVML names them, sysfs gives their nodes, and CUDA's rules number them."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from numabench.errors import NumabenchError, unknown
from numabench.machine.gpus import nvml
from numabench.machine.gpus.nvml import Device, NoDriverError
from numabench.machine.gpus.visible import visible_by_rule, visible_to_cuda
from numabench.machine.ids import Ids, format_list
from numabench.machine.kernel.files import read_int, read_text
from numabench.machine.topology import Gpu, Node

NODES_VARIABLE = "NUMABENCH_GPU_NODES"
SAVED_FILE = "nvml.json"
"""A sysroot keeps NVML's listing in this file, since no file of the kernel holds it."""
_PCI = "sys/bus/pci/devices"
_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


def read_gpus(
    root: Path, nodes: Sequence[Node], *, live: bool
) -> tuple[tuple[Gpu, ...], str | None]:
    """The GPUs, the visible ones first in CUDA's order, and the reason if none is visible."""
    on_bus = _on_bus(root)
    try:
        devices = _listed(root, live=live)
    except NoDriverError as error:
        devices = []
        fault = f"the NVIDIA driver is not working ({error}); install it, and try nvidia-smi"
    else:
        devices = on_bus if devices is None else devices
        fault = "this job may open no GPU; ask for one (docker run --gpus, sbatch --gpus)"
    variable = os.environ.get("CUDA_VISIBLE_DEVICES")
    if devices:
        fault = f"CUDA_VISIBLE_DEVICES='{variable}' hides every GPU; unset or correct it"

    unlike = len({device.name for device in devices if not device.aliases}) > 1
    if live and unlike and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        shown = visible_to_cuda(devices)
    else:
        shown = visible_by_rule(devices, variable)
    listed = {device.pci for device in devices}
    every = [*shown, *(d for d in devices if d not in shown)]
    every += [device for device in on_bus if device.pci not in listed]

    supplied = _supplied_nodes(every, nodes) if every else {}
    gpus = []
    for number, device in enumerate(every):
        node = supplied.get(device.pci, read_int(root / _PCI / device.pci / "numa_node"))
        home = next((known for known in nodes if known.id == node), None)
        gpus.append(
            Gpu(
                index=number if number < len(shown) else None,
                pci=device.pci,
                node=home.id if home else None,
                name=device.name,
                uuid=device.uuid,
                memory_mib=device.memory_mib,
                cpus=_nearest_cpus(home, nodes) if home else frozenset(),
            )
        )
    return tuple(gpus), fault if every and not shown else None


def listing_to_save(root: Path, *, live: bool) -> str | None:
    try:
        devices = _listed(root, live=live)
    except NoDriverError:
        return None
    devices = devices or [device for device in _on_bus(root) if device.name]
    return json.dumps(list(map(asdict, devices)), indent=1) if devices else None


def _listed(root: Path, *, live: bool) -> list[Device] | None:
    if live:
        return nvml.list_devices()
    if (text := read_text(root / SAVED_FILE)) is None:
        return None
    try:
        return [Device(**one | {"aliases": tuple(one["aliases"])}) for one in json.loads(text)]
    except (ValueError, TypeError, KeyError):
        raise NumabenchError(f"{root / SAVED_FILE}: damaged; save the sysroot again") from None


def _on_bus(root: Path) -> list[Device]:
    devices = []
    for folder in sorted((root / _PCI).glob("*")):
        if read_text(folder / "vendor") != _NVIDIA:
            continue
        if (read_text(folder / "class") or "").startswith(_DISPLAY_CLASS):
            about = read_text(root / "proc/driver/nvidia/gpus" / folder.name / "information")
            facts = dict(re.findall(r"^(Model|GPU UUID):\s+([^?\n]+)$", about or "", re.MULTILINE))
            devices.append(Device(folder.name, facts.get("GPU UUID"), facts.get("Model")))
    return devices


def _supplied_nodes(devices: Sequence[Device], nodes: Sequence[Node]) -> dict[str, int]:
    addresses, ids = [device.pci for device in devices], [node.id for node in nodes]
    supplied = {}
    for entry in os.environ.get(NODES_VARIABLE, "").replace(",", " ").split():
        pci, _, node = entry.lower().partition("=")
        if not re.fullmatch("[0-9]{1,5}", node):
            fault = f"'{entry}' is not ADDRESS=NODE; write one such as {addresses[0]}={ids[0]}"
        elif pci not in addresses:
            fault = unknown("PCI address", pci, addresses)
        elif int(node) not in ids:
            fault = f"this machine has no node {node}; choose from {format_list(ids)}"
        else:
            supplied[pci] = int(node)
            continue
        raise NumabenchError(f"{NODES_VARIABLE}: {fault}")
    return supplied


def _nearest_cpus(home: Node, nodes: Sequence[Node]) -> Ids:
    with_cpus = (node for node in nodes if node.cpus)
    return min(with_cpus, key=lambda node: home.distances[node.id], default=home).cpus
