// What pawl costs an agent: for each tool call, and for a briefing.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { get } from 'node:http'
import { join } from 'node:path'
import { pinnedTool } from '../scripts/pinned-tools.js'
import { loopbackOnly } from '../test/support/loopback.js'
import { removeAll } from './crowd.js'

const CALLS = 40
const MODEL = new URL('../test/support/scripted-model.cjs', import.meta.url).pathname

/** The real Claude Code with a scripted model. A call takes the time between two of the model's requests. */
export async function toolCall({ bin, data }, { root, project, bare, env: given }) {
  const { holder, prefix } = await loopbackOnly()
  const [enter, ...entering] = prefix
  const model = spawn(enter, [...entering, process.execPath, MODEL, root], { stdio: ['ignore', 'pipe', 2] })
  const env = {
    ...{ ...given, PATH: `${pinnedTool('claude')}:${given.PATH}`, PAWL_HOME: `${data}-agent` },
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${Number.parseInt(await once(model.stdout, 'data'), 10)}`,
    ...{ ANTHROPIC_API_KEY: 'dummy', CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' },
  }
  const run = (cwd, ...command) => execFileSync(enter, [...entering, ...command], { cwd, env, stdio: 'ignore' })
  let runs = 0
  const msPerCall = (cwd, ...through) => {
    runs++
    const turns = Array.from({ length: CALLS + 1 }, (_, at) => ({
      shell: `mkdir -p out; echo ${runs} > out/${runs}-${at}`,
    }))
    writeFileSync(join(root, 'script.json'), JSON.stringify({ PLAY: turns }))
    writeFileSync(join(root, 'requests.jsonl'), '')
    run(cwd, ...through, 'claude', '-p', 'PLAY', '--allowedTools', 'Bash')
    const requests = readFileSync(join(root, 'requests.jsonl'), 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
    const times = requests.flatMap(({ at, body }) => (body.tools?.length > 0 ? at : []))
    if (times.length !== CALLS + 2) throw new Error(`Claude Code made ${times.length} requests`)
    // The first call also sets up its shell.
    return (times.at(-1) - times[1]) / CALLS
  }
  return {
    pawl: { work: () => ({ ms: msPerCall(project, bin, 'run') - msPerCall(bare) }) },
    other: {
      work() {
        const start = performance.now()
        for (let n = 0; n < CALLS; n++) execFileSync(process.execPath, ['-e', '0'], { env: given })
        return { ms: (performance.now() - start) / CALLS }
      },
    },
    done() {
      run('/', bin, 'daemon', 'stop')
      for (const child of [model, holder]) child.kill()
    },
  }
}

/** The daemon's own time, without the CLI's start, which would hide any growth. */
export async function briefing({ connect, data }, { project }) {
  const pawl = await connect({ home: data })
  const state = `echo Port it. | pawl note goals/goal.md; echo A fact. | pawl note memory/fact.md
    for id in a b c; do pawl task add $id --check 'cat Makefile'; done; pawl task done a`
  const after = async (steps) => {
    const workspace = await pawl.workspaces.create({ project })
    let { step } = await workspace.exec(['sh', '-ec', state])
    while (step < steps) {
      const extra = {
        0: 'pawl check unit -- cat Makefile',
        25: `pawl once key-${step} -- true`,
        50: `pawl checkpoint at-${step}`,
      }
      ;({ step } = await workspace.exec([
        'sh',
        '-c',
        `echo ${step} > file-${step % 20}; ${extra[step % 100] ?? `exit ${Number(step % 10 === 1)}`}`,
      ]))
    }
    const request = { socketPath: join(data, 'run/daemon.sock'), path: `/v1/workspaces/${workspace.id}/briefing` }
    const work = async () => {
      const [response] = await once(get(request), 'response')
      if (!Buffer.concat(await response.toArray()).includes('Port it.')) throw new Error('no briefing came')
    }
    return { workspace, work }
  }
  const [long, short] = [await after(10_000), await after(100)]
  return { pawl: long, other: short, done: () => removeAll([long.workspace, short.workspace]) }
}
