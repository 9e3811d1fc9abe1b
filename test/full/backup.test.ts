// `pawl backup` while the daemon runs, and the restore of what it wrote.
import { createHmac } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { gitOverHttp, ORIGIN, PASSWORD } from '../support/git-servers.ts'
import { FINGERPRINT, Playground, REPOSITORY } from '../support/playground.ts'
import { COUNTER, served, sh } from '../support/sdk.ts'

const MiB = 2 ** 20
const random = (name, mebibytes) => `head -c ${mebibytes * MiB} /dev/urandom > ${name}`

/** Restores a backup as the manual says, into another playground on this machine. */
function restore(box, backup) {
  const restored = new Playground(':')
  restored.project = box.project
  restored.env.HOME = box.home
  box.host(`cp -a '${backup}' '${restored.env.PAWL_HOME}'`)
  expect(restored.json('fsck').problems).toEqual([])
  return restored
}

test('a restore beside the original brings everything back, and leaves the running workspaces alone', async () => {
  const box = new Playground(`${REPOSITORY}; ${ORIGIN}`)
  const services = { web: { run: 'node counter.cjs', port: 3000 } }
  writeFileSync(join(box.project, 'counter.cjs'), COUNTER)
  writeFileSync(join(box.project, 'pawl.yaml'), JSON.stringify({ idleTimeoutSeconds: null, services }))
  box.ok('trust')
  box.ok('create', 'web', '--label', 'team=blue')
  box.inside(`${random('large', 1)}; ln -s large link; chmod 600 numbers`, '-w', 'web')
  box.ok('artifact', 'put', 'numbers', '-w', 'web')
  const link = box.ok('preview', '3000', '-w', 'web').trim()
  const hook = box.json('trigger', 'add', '-w', 'web', '--webhook', '--', 'sh', '-c', 'cat > received')
  const curl = (on, url, flags = '') => on.host(`curl -s --cacert "$PAWL_HOME/previews-ca.pem" ${flags} '${url}'`)
  expect(curl(box, link)).toBe('hit 1')
  box.ok('tenant', 'create', 'acme')
  const token = box.ok('token', 'create', '--tenant', 'acme', '--role', 'admin').trim()
  const tenantOf = async ({ url }) => {
    const pawl = await connect({ url, token })
    onTestFinished(() => pawl.close())
    return pawl
  }
  const server = await served(box)
  const [operator, acme] = [await server.as('--role', 'admin'), await tenantOf(server)]
  const host = `localhost:${await gitOverHttp(box)}`
  await operator.tenants.allowGit('acme', [host])
  await acme.secrets.set('login', PASSWORD, { hosts: [host] })
  const git = { url: `http://${host}/app.git`, secret: 'login' }
  await sh(await acme.workspaces.create({ name: 'job', git }), 'echo ours > file')
  const seed = await acme.workspaces.create({ name: 'seed' })
  await sh(seed, 'echo installed > tool')
  await acme.templates.save('tools', { workspace: seed })
  const files = box.inside(FINGERPRINT, '-w', 'web')
  const running = await box.pausedStep('echo under way > /tmp/unsaved', 'echo survived', '-w', 'web')
  const supervisors = box.supervisors()

  const backup = join(box.root, 'backup')
  expect(box.json('backup', backup).notices).toEqual([])
  expect(statSync(backup).mode & 0o777).toBe(0o700)
  box.host('rm -r lib')
  const restored = restore(box, backup)
  await expect.poll(() => restored.supervisors()).toHaveLength(1)
  expect(restored.inside(FINGERPRINT, '-w', 'web')).toBe(files)
  expect(restored.inside('cat /tmp/unsaved', '-w', 'web')).toBe('under way\n')
  expect(restored.json('ls')).toMatchObject([{ name: 'web', labels: { team: 'blue' } }])
  expect(restored.ok('artifact', 'get', 'numbers')).toBe(readFileSync(join(box.project, 'numbers'), 'utf8'))
  const { port } = new URL(restored.json('trigger', 'ls', '-w', 'web')[0].url)
  const moved = (url) => Object.assign(new URL(url), { port }).href
  expect(curl(restored, moved(link))).toBe('hit 1')
  const signature = createHmac('sha256', hook.secret).update('hello').digest('hex')
  const { step } = JSON.parse(curl(restored, moved(hook.url), `-d hello -H 'x-hub-signature-256: sha256=${signature}'`))
  restored.ok('wait', '-w', 'web', String(step))
  expect(restored.inside('cat received', '-w', 'web')).toBe('hello')
  const restoredAcme = await tenantOf(await served(restored))
  expect(await sh(await restoredAcme.workspaces.create({ template: 'tools' }), 'cat tool')).toBe('installed\n')
  const job = await restoredAcme.workspaces.get('job')
  // The Git server wants the secret.
  await job.commit({ message: 'restored', branch: 'fix', author: 'Ada <ada@example.invalid>', push: true })
  expect(box.host('git -C ../../srv/app.git show fix:file')).toBe('ours\n')
  expect(restored.json('audit', '--tenant', 'acme')[0].action).toBe('POST /tenants')

  restored.ok('rm', 'web', '--force')
  restored.ok('gc', '--removed')
  restored.ok('daemon', 'stop')
  expect(box.supervisors()).toEqual(supervisors)
  expect(curl(box, link)).toBe('hit 2')
  expect(await running.finish()).toBe('survived\n')
})

test('a backup copies only what is new, is whole beside collections, and outlasts one that is cut off', async () => {
  const box = new Playground(`${random('host', 4)}; echo a > small`)
  const backup = join(box.root, 'backup')
  box.inside(random('first', 4))
  expect(box.json('backup', backup).copied).toBeGreaterThan(8 * MiB)
  box.inside(random('second', 1))
  box.ok('create', 'doomed')
  box.inside(random('garbage', 2), '-w', 'doomed')
  const { copied } = box.json('backup', backup)
  expect(copied).toBeGreaterThan(3 * MiB)
  expect(copied).toBeLessThan(6 * MiB)

  box.ok('rm', 'doomed', '--force')
  box.inside(random('third', 1))
  const files = box.inside(FINGERPRINT)
  const beside = [['gc', '--removed'], ['backup', backup], ['gc'], ['backup', backup]]
  for (const { status, stderr } of await Promise.all(beside.map((args) => box.start(box.bin, args).ended)))
    expect(status, stderr).toBe(0)
  box.ok('backup', backup)
  expect(readdirSync(join(backup, 'packs'))).toEqual(readdirSync(join(box.env.PAWL_HOME, 'packs')))

  box.inside(`rm first; ${random('fourth', 1)}`)
  box.ok('gc')
  box.inside(random('last', 1))
  const { pid } = box.json('daemon', 'status')
  const [copiedPack, stalledPack] = readdirSync(join(box.env.PAWL_HOME, 'packs'))
    .sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10))
    .slice(-2)
    .map((name) => join(backup, 'packs', name))
  // Opening a pipe holds the backup up halfway.
  box.host(`mkfifo '${stalledPack}'`)
  const cut = box.start(box.bin, ['backup', backup])
  const whole = statSync(join(box.env.PAWL_HOME, 'packs', basename(copiedPack))).size
  await expect.poll(() => statSync(copiedPack).size).toBe(whole)
  await box.crash(pid)
  expect((await cut.ended).status).toBe(1)
  rmSync(stalledPack)
  expect(restore(box, backup).inside(FINGERPRINT)).toBe(files)

  // So many new files get a new layer, which shares the large file with the first.
  box.host('for name in $(seq 2001); do echo $name > new-$name; done')
  box.ok('create', 'later')
  expect(box.json('backup', backup).copied).toBeLessThan(4 * MiB)
  expect(readdirSync(join(backup, 'layers'))).toHaveLength(2)
  const SUMS = 'cksum host last fourth new-2001'
  expect(restore(box, backup).inside(SUMS)).toBe(box.inside(SUMS))
})

test('a backup refuses a directory that holds anything else, and a store that is damaged, and is closed to workspaces', async () => {
  const box = new Playground()
  box.inside(random('large', 1))
  const at = (name) => join(box.root, name)
  const refuses = (on, directory) => on.fails(1, 'backup', directory)
  box.host(`mkdir '${at('papers')}'; echo mine > '${at('papers/letter')}'; ln -s "$PAWL_HOME" '${at('link')}'`)
  expect(refuses(box, at('papers'))).toContain('holds something other than a backup')
  expect(readdirSync(at('papers'))).toEqual(['letter'])
  expect(refuses(box, at('papers/letter'))).toContain('is not a directory')
  expect(refuses(box, at('link/inner'))).toContain('is inside PAWL_HOME')
  expect(refuses(box, 'here')).toContain('where workspaces can read it')
  expect(existsSync(join(box.project, 'here'))).toBe(false)

  const running = await box.pausedStep('true', `cat '${at('backup/catalog.db')}' 2>&1 | head -c 200`)
  box.host('echo old > "$PAWL_HOME/leftover"')
  box.ok('backup', at('backup'))
  expect(await running.finish()).toContain('Permission denied')
  box.refuses(`cat '${at('backup/catalog.db')}'`, 'Permission denied')
  box.host(`rm "$PAWL_HOME/leftover"; echo mine > '${at('backup/notes')}'`)
  const restored = restore(box, at('backup'))
  expect(refuses(box, restored.env.PAWL_HOME)).toContain('has been used as a PAWL_HOME')
  box.ok('backup', at('backup'))
  expect(['notes', 'leftover'].map((name) => existsSync(at(`backup/${name}`)))).toEqual([true, false])
  expect(refuses(restored, at('backup'))).toContain('holds a backup of another store')

  box.inside(random('later', 1))
  box.host(
    'cd "$PAWL_HOME/packs"; pack=$(ls -t | head -1); printf damage | dd of=$pack bs=1 seek=$(($(wc -c < $pack) - 500000)) conv=notrunc',
  )
  expect(refuses(box, at('backup'))).toContain('does not match its hash')
  expect(restore(box, at('backup')).inside('ls la*')).toBe('large\n')
})
