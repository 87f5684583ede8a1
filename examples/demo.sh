#!/usr/bin/env bash
# Two teammates, each with a real daemon on loopback, in a temporary folder.
set -euo pipefail

root=$(mktemp -d)
mkdir "$root/laptop" "$root/desktop"

on() { HIVE_HOME="$root/$1-home" hive -C "$root/$1" "${@:2}"; }
show() { printf '\n%s$ hive %s\n' "$1" "${*:2}" >&2; on "$@"; }
laptop() { show laptop "$@"; }
desktop() { show desktop "$@"; }
story() { printf '\n\n# %s\n' "$*"; }

finish() {
    on laptop down >/dev/null 2>&1 || true
    on desktop down >/dev/null 2>&1 || true
    rm -rf "$root"
}
trap finish EXIT

story "The laptop starts a workspace, and the desktop joins it."
laptop init --name demo --as laptop
token=$(laptop invite --listen 127.0.0.1:0)
desktop join "$token" --as desktop

story "The laptop installs a server and denies one of its tools. Its token stays on the laptop."
git init -q "$root/laptop"
cat >"$root/laptop/server.json" <<'JSON'
{"id": "git", "command": "mcp-server-git", "env": {"GIT_TOKEN": "not-for-the-team"}}
JSON
laptop mcp install server.json
laptop mcp enable git
laptop trust deny git git_reset

story "The desktop has the same state, and knows who did what."
desktop sync
desktop mcp list
desktop trust list
desktop log

story "While apart, they disagree about one tool."
laptop down
desktop trust allow git git_commit
desktop down
laptop trust deny git git_commit

story "When they meet again the stricter value wins, and the conflict shows."
desktop sync
desktop status
desktop why git git_commit

story "Calls go through the gateway: one works, and one is refused by the teammate's deny."
desktop trust deny git git_checkout
laptop sync
laptop mcp call git git_status '{"repo_path": "."}'
if laptop mcp call git git_checkout '{"repo_path": ".", "branch_name": "main"}'; then exit 1; fi
