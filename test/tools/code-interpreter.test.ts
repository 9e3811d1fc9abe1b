// The real @e2b/code-interpreter and a real Jupyter kernel, on the template of examples/code-interpreter.
import { execFile, execFileSync } from 'node:child_process'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { Template } from 'e2b'
import { expect, test } from 'vitest'
import { pinnedTool } from '../../scripts/pinned-tools.js'
import { servingE2b } from '../support/e2b.ts'
import { Playground } from '../support/playground.ts'

const EXAMPLE = join(import.meta.dirname, '../../examples/code-interpreter')

test('code runs in a Jupyter kernel that keeps its state, draws, fails and is interrupted', async () => {
  const { Sandbox } = createRequire(join(pinnedTool('code-interpreter'), '../../index.js'))('@e2b/code-interpreter')
  const box = new Playground()
  // The sandbox installs from these wheels, so it needs no way to the registry.
  execFileSync('/usr/bin/python3', ['-m', 'venv', `${box.root}/venv`])
  const download = ['download', '-q', '--only-binary=:all:', '-d', 'wheels', '-r', `${EXAMPLE}/requirements.txt`]
  execFileSync(`${box.root}/venv/bin/pip`, download, { cwd: box.root })
  await servingE2b(box)
  const offline = Template({ fileContextPath: box.root })
    .fromBaseImage()
    .copy('wheels', '/home/user/wheels')
    .runCmd('mkdir -p ~/.config/pip')
    .runCmd(`printf '[install]\\nno-index = yes\\nfind-links = /home/user/wheels\\n' > ~/.config/pip/pip.conf`)
  await Template.build(offline, 'offline')
  await promisify(execFile)(process.execPath, [`${EXAMPLE}/build.js`, 'offline'])

  const sandbox = await Sandbox.create()
  const text = async (code, options) => (await sandbox.runCode(code, options)).text
  const first = await sandbox.runCode('import os, sys; x = 20; print("ö"); print("no", file=sys.stderr); x + 1')
  expect(first).toMatchObject({ text: '21', executionCount: 1, logs: { stdout: ['ö\n'], stderr: ['no\n'] } })
  expect(await text('type(get_ipython()).__module__')).toBe("'ipykernel.zmqshell'")
  expect((await sandbox.runCode('1 / 0')).error).toMatchObject({ name: 'ZeroDivisionError' })
  const drawn = await sandbox.runCode('import matplotlib.pyplot as plt; plt.plot([1, x]); plt.show()')
  expect(Buffer.from(drawn.results[0].png, 'base64').subarray(1, 4).toString()).toBe('PNG')
  await sandbox.files.write('data', '7')
  expect(await text('int(open("data").read()) * x')).toBe('140')
  expect(await text('os.environ["ONCE"]', { envs: { ONCE: "it's" } })).toBe(`"it's"`)
  expect(await text('"ONCE" in os.environ')).toBe('False')
  await expect(sandbox.runCode('while True: pass', { timeoutMs: 500 })).rejects.toThrow('timed out')
  expect(await text('x')).toBe('20')

  const context = await sandbox.createCodeContext({ cwd: '/tmp' })
  expect(await text('import os; y = 1; (os.getcwd(), "x" in dir())', { context })).toBe("('/tmp', False)")
  await sandbox.restartCodeContext(context)
  expect(await text('"y" in dir()', { context })).toBe('False')
  await sandbox.removeCodeContext(context)
  expect(await sandbox.listCodeContexts()).toHaveLength(1)
  expect((await sandbox.runCode('os._exit(1)')).error.name).toBe('KernelDied')
  expect(await text('1 + 1')).toBe('2')
  await sandbox.kill()
})
