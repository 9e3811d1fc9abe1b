// Puts this checkout's build into a guest, in the user's ~/.local. The guest has no network.
import { execFileSync } from 'node:child_process'
import { mkdtempSync, readFileSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { cached } from './image.js'

const CHECKOUT = fileURLToPath(new URL('../../..', import.meta.url))
/** The package's directory in the guest. */
export const INSTALLED = '/home/user/.local/lib/node_modules/pawl'

/** Installs the tarball as a user would, with the guest's own `npm install --global`. */
export async function install(guest) {
  const dependencies = await sendTarball(guest)
  await guest.copyIn(join(dependencies, 'cache'), '.npm', { entries: ['_cacache'] })
  await guest.run('npm install --global --prefix ~/.local --offline --no-audit --no-fund ./pawl.tgz')
}

/** Leaves the same files as `install`, without the minute that npm takes under emulation. */
export async function unpack(guest) {
  const dependencies = await sendTarball(guest)
  await guest.run(`rm -rf ${INSTALLED}`)
  await guest.copyIn(join(dependencies, 'prefix/lib/node_modules/pawl'), INSTALLED, { entries: ['node_modules'] })
  await guest.run(`tar -xzf pawl.tgz -C ${INSTALLED} --strip-components=1
    mkdir -p .local/bin; ln -sf ${INSTALLED}/bin/pawl.cjs .local/bin/pawl`)
}

/** Copies the tarball in. Gives a host directory with npm's `cache` and `prefix` after an install for the guest's CPU. */
async function sendTarball(guest) {
  const place = mkdtempSync(join(guest.directory, 'pack-'))
  const tarball = join(place, 'pawl.tgz')
  renameSync(join(place, npm(CHECKOUT, 'pack', '--pack-destination', place).trim().split('\n').at(-1)), tarball)
  await guest.copyIn(place, '.')
  const cpu = guest.options.arch === 'amd64' ? 'x64' : guest.options.arch
  const { dependencies } = JSON.parse(readFileSync(join(CHECKOUT, 'package.json'), 'utf8'))
  return cached(`npm-${cpu}`, [JSON.stringify(dependencies)], (draft) =>
    npm(draft, 'install', '--global', '--prefix=prefix', '--cache=cache', '--no-audit', `--cpu=${cpu}`, tarball),
  )
}

function npm(cwd, ...args) {
  return execFileSync('npm', [...args, '--ignore-scripts', '--loglevel=error'], { cwd, encoding: 'utf8' })
}
