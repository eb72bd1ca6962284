"""A variant's launch in the forms that people deploy with, with one file for each form."""

from collections.abc import Callable

from numabench.report.deployments import compose, kubernetes, server, serving, systemd
from numabench.report.deployments.deployment import Deployment, Files

FORMS: dict[str, Callable[[Deployment], Files]] = {
    "server": server.export,
    "systemd": systemd.export,
    "compose": compose.export,
    "kubernetes": kubernetes.export,
    "tf-serving": serving.export,
}
