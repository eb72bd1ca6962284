"""Loading a workload in this process, as a trial would."""

from numabench.answers.answer import Answer
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.runner.launcher import spec_of
from numabench.scenario.reading import read_mapping
from numabench.workloads.answers import cases
from numabench.workloads.answers.recorder import Recorder
from numabench.workloads.backends import backend_for
from numabench.workloads.spec import Spec


def planned(**settings):
    return make_plan(read_mapping({"base": settings}), read_topology(), Tools()).variants[0]


def load_workload(model, **settings):
    spec = Spec(**spec_of(planned(model=model, **settings)))
    return backend_for(spec).load(spec)


def answer_of(workload, folder, first_result=None):
    """The least sample that a first trial takes."""
    (path := folder / "answer").unlink(missing_ok=True)
    workload.record_answer(Recorder(path, 1e-9), first_result)
    return Answer.of(cases.read(path))
