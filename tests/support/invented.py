"""Runs on machines that we lack, for testing layouts. None of their figures was measured."""

from dataclasses import replace

from numabench.machine.topology import Gpu
from numabench.store import records
from numabench.store.folder import Writer
from numabench.store.reading import read_run
from tests.support.machines import machine
from tests.support.synthetic import QUIET, SyntheticRun

AWKWARD = [
    "<script>alert(1)</script><img src=x onerror=alert(2)>",
    '$\\bad{$ [red]"it\'s"; end #35; %% &amp;',
    "模型 модель نموذج 🙂",
    "_hidden",
    "../../outside",
    "x" * 150 + "a" + "x" * 150,
    "x" * 150 + "b" + "x" * 150,
]


def with_gpus(nodes=(0, 1)):
    topology = machine()
    gpus = [
        Gpu(n, f"0000:{n + 1}b:00.0", node, "Test GPU", f"GPU-{n:08}", 16384)
        for n, node in enumerate(nodes)
    ]
    near = [replace(g, cpus=topology.node[g.node].cpus) if g.node is not None else g for g in gpus]
    return replace(topology, gpus=tuple(near))


class InventedRun(SyntheticRun):
    """Its trials also have spans, pages and GPU figures."""

    def trial(self, name, times_ms, **fields):
        trial, variant = super().trial(name, times_ms, **fields), self.variants[name]
        used = [
            records.GpuEffect(gpu.uuid[4:], 90 * variant.settings.batch) for gpu in variant.gpus
        ]
        effect = records.Effect("3.11", (), "system", False, None, tuple(used)) if used else None
        instances = []
        for series, instance in zip(trial.instances, variant.instances, strict=True):
            nodes = instance.memory.nodes or self.header.host.topology.nodes_of(instance.cpus)
            pages = dict.fromkeys(nodes, 80 / len(nodes))
            placement = replace(series.placement, anonymous_mib=pages)
            instances.append(replace(series, placement=placement, effect=effect))
        card = records.GpuUse(900, (), 0, records.GpuLoad(0.9, 1400, 250, 100))
        return replace(trial, instances=instances, gpus=(card,) * len(used))

    def add_round(self, trials, **group):
        """Groups of a dozen, each with the baseline; the members change from round to round."""
        baseline, *others = trials
        shift = 5 * self.rounds % max(len(others), 1)
        others, number = others[shift:] + others[:shift], self.rounds + 1
        for start in range(0, max(len(others), 1), 12):
            members, wall_s = _timed([baseline, *others[start : start + 12]])
            began_at = 1e9 + self.elapsed_s
            self.add(
                records.Group(number, "interleaved", False, 1, wall_s, QUIET, (), members, began_at)
            )
            self.elapsed_s += wall_s
        self.add(records.RoundEnd(self.elapsed_s))

    def stored(self, folder):
        """The same run, read back from a folder."""
        writer = Writer.create(folder, self.header, "base: {}\n")
        for number in range(1, self.rounds + 1):
            for group in [group for group in self.groups if group.round == number]:
                writer.append(replace(group, trials=[self._kept(t, writer) for t in group.trials]))
            writer.append(records.RoundEnd(self.elapsed_s))
        for record in [*self.failures.values(), *[records.End(self.elapsed_s)] * self.ended]:
            writer.append(record)
        writer.close()
        return read_run(folder)

    def _kept(self, trial, writer):
        moved = [replace(s, offset=writer.append_steps(self.steps(s))) for s in trial.instances]
        return replace(trial, instances=moved)


def _timed(trials):
    now, spans = 0.0, [[] for _ in trials]

    def spend(index, doing, seconds):
        nonlocal now
        spans[index].append(records.Span(doing, round(now, 4), round(now + seconds, 4)))
        now += seconds

    for index in range(len(trials)):
        for doing in ("import", "build", "trace", "compile"):
            spend(index, doing, 0.5)
    for index in range(len(trials)):
        spend(index, "warm-up", 0.1)
    for turn in range(len(trials[0].instances[0].seconds)):
        for index, trial in enumerate(trials):
            spend(index, "turn", trial.instances[0].seconds[turn])
    return [replace(t, spans=tuple(own)) for t, own in zip(trials, spans, strict=True)], now + 0.01


def invent(scenario, step_ms=lambda _: 10, topology=None, **options):
    run = InventedRun(scenario, topology).add_rounds(step_ms, **options)
    run.ended = True
    return run
