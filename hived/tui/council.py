"""The team's council runs."""

from rich.text import Text
from textual.binding import Binding

from hived.api.council import CancelRun, ListRuns, RunReport
from hived.tui.text import sheet, state
from hived.tui.view import TableRow, TableView, action


class CouncilView(TableView[RunReport]):
    COLUMNS = ("Goal", "Status", "Role", "Owner")
    EMPTY = "No runs yet. Start one with: hive council run GOAL --criterion TEXT --check COMMAND"
    BINDINGS = [Binding("x", "cancel", "Cancel", tooltip="stop the run")]

    async def fetch(self) -> list[TableRow]:
        return [
            TableRow(run["run_id"], [run["goal"][:30], state(run["status"]), run["role"], run["owner"]], run)
            for run in reversed(await self.daemon.read(ListRuns()))
        ]

    async def describe(self, subject: RunReport) -> Text:
        steps = []
        for step in subject["steps"]:
            steps.append(f"{' '.join(filter(None, [step['role'], step['verdict']]))}: {step['summary']}")
            steps += [f"  hive measured: {step['objection']}"] if step["objection"] else []
            steps += [
                f"  {f['claim']} ({', '.join([f['confidence'], *f.get('evidence', ())])})" for f in step["findings"]
            ]
        return sheet(
            subject["goal"],
            "\n".join(steps),
            "\n".join(f"{check['id']} exited {check['exit']}: {check['command']}" for check in subject["evidence"]),
            (subject["review"] or "").replace("**", "").replace("\n\n", "\n").removeprefix("## "),
            run=f"{subject['run_id']}, {subject['preset'] or 'no preset yet'}, repairs {subject['fix_cycles']}",
            criteria="; ".join(subject["criteria"]),
        )

    @action
    async def action_cancel(self) -> str:
        run = self.subject
        await self.confirm("Cancel this run?", run["goal"])
        return f"The run is {(await self.daemon.do(CancelRun(run_id=run['run_id'])))['status']}."
