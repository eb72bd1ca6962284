"""`numabench schema`"""

from numabench.cli.output.console import print_json
from numabench.scenario.schema import scenario_schema


def schema() -> None:
    """Print the JSON Schema of scenarios, for editors."""
    print_json(scenario_schema())
