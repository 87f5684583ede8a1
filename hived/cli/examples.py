"""The examples that end each `--help`. A command shows the lines that begin with its name."""

EXAMPLES = """\
hive init --name acme --as laptop
hive link acme
hive setup --yes
hive unlink
hive leave
hive up
hive down
hive status --json
hive doctor
hive completion bash
hive ui
hive todo import plan.md
hive work --jobs 4 --budget 5
hive work --land auto --review claude --wait
hive review
hive review k3x9ab --changes 'Keep the old name working'
hive invite --listen 0.0.0.0:7420 --role member --expires 2h
hive join TOKEN --as desktop
hive members list
hive members promote desktop --role admin
hive members remove old-laptop --reason 'It was stolen'
hive members check
hive audit --since 7d --by server
hive audit --member desktop --decision refused --calls --csv
hive audit --since 30d --unused
hive forward add siem --otlp https://otel.example.com:4318 --header 'Authorization=Bearer ${OTEL_TOKEN}'
hive forward add chat --webhook '${SLACK_URL}' --slack --kind 'policy.*'
hive forward list
hive forward remove chat
hive forward flush
hive invite --ci ci
hive peers list
hive peers mailbox
hive peers mailbox git@example.com:acme/api.git --branches
hive peers listen 0.0.0.0:7420 --advertise hub.example.com:7420
hive peers add 192.0.2.7:7420
hive peers forget 192.0.2.7:7420
hive sync --timeout 10
hive mcp add git -- uvx mcp-server-git
hive mcp enable git
hive mcp call git git_status '{"repo_path": "."}'
hive mcp add docs --url https://example.com/mcp --auth-token-env DOCS_TOKEN
hive mcp install server.json
hive mcp install owner/repo/server.json
hive mcp import --list
hive mcp list
hive mcp enable db --project
hive mcp show git
hive mcp disable git --session fix-auth
hive mcp remove git
hive mcp pin git
hive mcp outdated
hive mcp upgrade git
hive mcp sandbox github --host api.github.com
hive mcp override git -- /opt/bin/mcp-server-git
hive mcp serve --http 127.0.0.1:7421
hive mcp tools git
hive mcp logs git -n 50
hive mcp login linear
hive mcp logout linear
hive connect claude
hive disconnect claude
hive approvals
hive approve server:git
hive reject call:3
hive policy init
hive policy try stricter.toml
hive policy try stricter.toml --team
hive policy trials
hive request --for 2h --reason hotfix
hive freeze --reason incident
hive thaw
hive members person desktop ada
hive audit --local --run 'terraform *'
hive audit --cost --by model
hive policy check
hive policy apply --reason 'Reviewed in the pull request'
hive policy diff
hive policy show default
hive policy remove default
hive policy explain fs write_file '{"path": ".env"}'
hive policy explain --run 'git push --force' --as desktop
hive trust deny git git_reset --lock
hive trust ask git '*' --session fix-auth
hive trust allow git git_log
hive trust unset git git_log
hive trust list
hive secret set GITHUB_TOKEN --server github
hive secret set GITHUB_TOKEN --team --command 'op read op://dev/github/token'
hive secret refresh GITHUB_TOKEN
hive secret unset GITHUB_TOKEN --server github
hive secret list
hive session new fix-auth --prompt 'Fix the login redirect'
hive session attach fix-auth
hive session land fix-auth --squash --message 'Fix the login redirect'
hive session new retries --todo k3x9q2
hive session new review --branch fix-auth --harness codex
hive session diff fix-auth --stat
hive session path fix-auth
hive session land fix-auth --pr
hive session handoff fix-auth --to desktop --note 'The tests are left'
hive session recycle fix-auth
hive session recycle --merged
hive next
hive resume
hive session list --all
hive session rename fix-auth fix-login
hive session delete fix-auth --force
hive session restore fix-auth
hive session prune
hive lead --prompt 'Split the migration among three workers'
hive agent spawn --name reviewer --read-only --prompt 'Review the last commit'
hive agent send reviewer 'Now check its tests'
hive agent wait reviewer --timeout 600
hive agent list
hive agent status reviewer
hive agent output reviewer -n 100
hive agent output fix-auth --reply
hive agent spawn --name parser --own-session --prompt 'Split the parser'
hive agent merge parser
hive agent resume reviewer
hive agent close reviewer
hive spawn --target reviewer 'Is the retry loop safe?'
hive todo add 'Fix the login redirect' --assignee desktop
hive todo next
hive todo add 'Release it' --blocked-by k3x9q2 --priority 1
hive todo list --ready --assignee me
hive todo done k3x9q2
hive todo show k3x9q2
hive todo update k3x9q2 --status doing --comment 'Found the cause'
hive inbox
hive inbox --wake-agents
hive council run 'Fix the redirect' --criterion 'It keeps the query' --check 'make test'
hive council review 7hq2mc
hive council start 'Audit the login' --criterion 'No secret is logged' --preset audit
hive council list
hive council status 7hq2mc
hive council resume 7hq2mc --note 'The database is up now'
hive council cancel 7hq2mc
hive log --follow --kind 'trust.*'
hive why git git_reset
hive conflicts
hive undo 3fa9c2d1:0
hive verify
hive backup acme.backup
hive restore acme.backup
""".splitlines()


def epilog(*path: str) -> str:
    lines = [line for line in EXAMPLES if f"{line} ".startswith(" ".join(["hive", *path, ""]))]
    return "\n  ".join(["\b\nFor example:", *lines[: 3 if path else 1]])
