#!/usr/bin/env bash
# Two teammates who share only a git remote. Their daemons, git and tmux are real, and live in a temporary folder.
set -euo pipefail

root=$(mktemp -d)
export HOME="$root" HIVE_TMUX_SOCKET="$root/tmux"
unset XDG_CONFIG_HOME HIVE_WORKSPACE HIVE_SESSION CLAUDE_CONFIG_DIR CODEX_HOME COPILOT_HOME GEMINI_CLI_HOME

on() { HIVE_HOME="$root/$1-home" hive -C "$root/$1" "${@:2}"; }
quoted() { for word in "$@"; do if [[ $word == *" "* ]]; then printf " '%s'" "$word"; else printf ' %s' "$word"; fi; done; }
show() { printf '\n%s$ hive%s\n' "$1" "$(quoted "${@:2}")" >&2; on "$@"; }
laptop() { show laptop "$@"; }
desktop() { show desktop "$@"; }
refused() { if "$@"; then exit 1; fi; }
story() { printf '\n\n# %s\n' "$*"; }
meanwhile() { for device in "$@"; do on "$device" sync >/dev/null; done; }

finish() {
    on laptop down >/dev/null 2>&1 || true
    on desktop down >/dev/null 2>&1 || true
    tmux -S "$HIVE_TMUX_SOCKET" kill-server 2>/dev/null || true
    rm -rf "$root"
}
trap finish EXIT

git config --global user.name demo
git config --global user.email demo@example.com
git init -q --bare -b main "$root/origin.git"
git init -q -b main "$root/laptop"
git -C "$root/laptop" commit -q --allow-empty -m "Start"
git -C "$root/laptop" remote add origin "$root/origin.git"
git -C "$root/laptop" push -q -u origin main
git clone -q "$root/origin.git" "$root/desktop"

story "The laptop starts a team, and the desktop joins through their git remote. No port is open."
laptop init --name demo --as laptop --yes
token=$(laptop invite)
printf '\ndesktop$ hive join TOKEN --as desktop\n'
on desktop join "$token" --as desktop

story "The laptop gives the team a server, and makes the starter policy stricter."
laptop mcp add git -- mcp-server-git
laptop mcp enable git
tee "$root/laptop/.hive/policy.toml" <<'TOML'

[[rules]]
destructive = true
level = "deny"
reason = "Ask a person to do what cannot be undone"

[[rules]]
risk = ["rewrites-history", "reads-credentials"]
level = "deny"
TOML
laptop policy apply --yes
meanwhile laptop desktop

story "The desktop approves the server before it runs. The policy holds there, for MCP tools and for an agent's shell."
desktop approve server:git --yes
desktop mcp call git git_status '{"repo_path": "."}'
refused desktop mcp call git git_reset '{"repo_path": "."}'
desktop policy explain --run 'cd app && git push origin main --force'
meanwhile desktop laptop
laptop audit --by tool

story "The laptop plans, and the desktop drains the queue. The agent here is a script, whose first try at the FAQ fails its check."
cat >"$root/agent" <<'SH'
#!/bin/sh
file=$(grep -o '[A-Z]*\.md' | head -1)
if [ "$file $HIVE_ATTEMPT" = "FAQ.md 1" ]; then echo TBD; else echo Written; fi >"$file"
SH
chmod +x "$root/agent"
cat >"$root/desktop/.hive/config.toml" <<TOML
checks = ["! git grep TBD"]
agents.profiles.script.command = "$root/agent"
TOML
on desktop approve config --yes >/dev/null 2>&1
tee "$root/plan.md" <<'MD'

- Write README.md
  - Write INSTALL.md
  - Write FAQ.md
MD
laptop todo import "$root/plan.md"
meanwhile laptop desktop
desktop work --harness script --unconfined --from laptop --land auto --wait
meanwhile desktop laptop
laptop todo list --all
git -C "$root/origin.git" --no-pager log --format='%h %s (%(trailers:key=Hive-Todo,separator=))' -3
