// Builds the template that @e2b/code-interpreter starts by default. docs/e2b.md has the three variables that it needs.
// The argument names a template to start from, which must have Python 3.10 or later with `venv`.
import { fileURLToPath } from 'node:url'
import { Template, waitForPort } from 'e2b'

const [base = 'base'] = process.argv.slice(2)

const template = Template({ fileContextPath: fileURLToPath(new URL('.', import.meta.url)) })
  .fromTemplate(base)
  .copy(['requirements.txt', 'server.py'], '/home/user/.interpreter/')
  .runCmd('python3 -m venv ~/.interpreter/venv')
  .setEnvs({ PATH: '/home/user/.interpreter/venv/bin:$PATH' })
  .runCmd('pip install --no-cache-dir -r ~/.interpreter/requirements.txt')
  .setStartCmd('exec python ~/.interpreter/server.py', waitForPort(49999))

await Template.build(template, 'code-interpreter-v1', { onBuildLogs: ({ message }) => console.error(message) })
