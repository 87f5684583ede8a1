"""Opening a pull request with gh."""

import re
import shutil

import trio

from hived.work.landing.job import Job
from hived.work.landing.targets import LandingTarget, hosted_name

GH_S = 120


async def open_pull_request(job: Job, target: LandingTarget, message: str, notes: list[str]) -> str | None:
    """Returns its address. What went wrong is added to the notes."""
    if (gh := shutil.which("gh", path=job.variables["PATH"])) is None:
        notes.append("gh was not found, so open the pull request yourself")
        return None
    # With no terminal to ask in, gh takes the first remote, so both repositories are named.
    upstream, fork = hosted_name(job, target.base.source), hosted_name(job, target.destination.source, for_pushing=True)
    owner = f"{fork.split('/')[1]}:" if fork and upstream and fork != upstream else ""
    subjects = await job.subjects(target.tip)
    title, _, body = (message or await job.clone.run("log", "--no-show-signature", "-1", "--format=%B")).partition("\n")
    if not message and len(subjects) > 1:
        title, body = subjects[0], "\n".join(f"- {subject}" for subject in subjects)
    words = [gh, "pr", "create", "--head", owner + job.branch, "--base", target.base.name]
    words += [f"--title={title}", f"--body={body.strip()}", *(["--repo", upstream] if upstream else [])]
    code, said = 1, "it took too long"
    with trio.move_on_after(GH_S):
        code, said = await job.processes.run(words, job.clone.folder, {**job.variables, "GH_PROMPT_DISABLED": "1"})
    if (found := re.findall(r"https?://\S+", said)) and (code == 0 or "already exists" in said):
        return str(found[-1])
    if code:
        notes.append(f"gh opened no pull request: {' '.join(said.split())[:300]}")
    return None
