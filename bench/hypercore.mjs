// Hypercore with its defaults. Each line of stdin is a command, and each line of stdout its result.
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import net from 'node:net'
import { createInterface } from 'node:readline'
import Hypercore from 'hypercore'

const records = JSON.parse(readFileSync('records.json'))
let appended = 0
let cores = 0

const open = (key) => new Hypercore(`core-${cores++}`, key, { valueEncoding: 'json' })
const next = (count) => Array.from({ length: count }, () => records[appended++ % records.length])
const core = open()
let follower = null

async function timed (times, work) {
  const seconds = []
  while (seconds.length < times) {
    const started = performance.now()
    await work()
    seconds.push((performance.now() - started) / 1000)
  }
  return seconds
}

function replicate (replica, socket, isInitiator) {
  const stream = replica.replicate(isInitiator)
  socket.setNoDelay().on('error', () => {}).pipe(stream.on('error', () => {})).pipe(socket)
}

async function dial ({ key, port }) {
  const replica = open(Buffer.from(key, 'hex'))
  await replica.ready()
  replicate(replica, net.connect(port, '127.0.0.1'), true)
  return replica
}

const commands = {
  append: (count, times) => timed(times, () => core.append(next(count))),

  async serve () {
    await core.ready()
    const server = net.createServer((socket) => replicate(core, socket, false)).listen(0, '127.0.0.1')
    await once(server, 'listening')
    return { key: core.key.toString('hex'), port: server.address().port, length: core.length }
  },

  async catchUp (source) {
    let replica
    const seconds = await timed(1, async () => {
      replica = await dial(source)
      await replica.download({ start: 0, end: source.length }).done()
    })
    await replica.close()
    return seconds
  },

  async reachPeer (times) {
    if (!follower) {
      follower = await dial(await commands.serve())
      follower.download()
    }
    return timed(times, () => Promise.all([follower.get(core.length), core.append(next(1))]))
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line)
  console.log(JSON.stringify(await commands[name](...args)))
}
process.exit()
