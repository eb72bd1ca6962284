from dataclasses import replace

from hypothesis import given

from numabench.machine.topology import Node
from numabench.report.pages.machine_diagram import layout_of
from tests.support.machines import machine, machines


def drawn(topology):
    layout = layout_of(topology)
    boxes = [*(box for socket in layout.sockets for box in socket), *layout.apart]
    cpus = [cpu for box in boxes for core in box.cores for cpu in core]
    return sorted(cpus), sorted(box.node.id for box in boxes if box.node)


@given(machines())
def test_each_cpu_and_node_is_drawn_once(topology):
    assert drawn(topology) == (sorted(topology.cpus), sorted(topology.node))


def test_a_node_across_sockets_is_drawn_apart():
    topology = machine()
    topology = replace(topology, nodes=(Node(0, topology.cpus, 4096, {0: 10}),))
    assert drawn(topology) == (sorted(topology.cpus), [0])
    assert [box.node.id for box in layout_of(topology).apart] == [0]
