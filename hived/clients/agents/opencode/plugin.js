// hive wrote this file, and `hive disconnect opencode` removes it. It asks hive before each tool call.
import { spawn } from "node:child_process"

const command = COMMAND

function ask(call) {
  return new Promise((resolve, reject) => {
    const hook = spawn("/bin/sh", ["-c", command])
    let answer = "", complaint = ""
    hook.stdout.on("data", (text) => (answer += text))
    hook.stderr.on("data", (text) => (complaint += text))
    hook.stdin.on("error", () => {})
    hook.on("error", reject)
    hook.on("close", (code) => (code === 0 ? resolve(answer) : reject(new Error(complaint || "hive's hook failed"))))
    hook.stdin.end(JSON.stringify(call))
  })
}

export const Hive = async ({ directory }) => ({
  "tool.execute.before": async ({ tool, sessionID }, { args }) => {
    const answer = await ask({ session_id: sessionID, cwd: directory, tool_name: tool, tool_input: args })
    const output = answer && JSON.parse(answer).hookSpecificOutput
    if (output?.permissionDecision) throw new Error(output.permissionDecisionReason)
  },
})
