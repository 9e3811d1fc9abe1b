// Tells mmdebstrap where Debian's packages are, and which keys sign them. pawl brings the keys, because the host's may be
// older than the release: those of Ubuntu 22.04 end with Debian 11.
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
// The lines of the release's three key files, as Debian's package debian-archive-keyring has them.
import KEYS from './debian-keys.json' with { type: 'json' }

/** The first Debian release whose Node can run the supervisor. */
export const SUITE = 'trixie'
/** mmdebstrap's subordinate users must reach its files, which a private home or TMPDIR would not allow. */
export const SCRATCH = '/var/tmp'

/** Returns mmdebstrap's last arguments, for a build to stdout. Call `remove` once it has ended. */
export function debianArchive(mirror: string | undefined): { args: string[]; remove(): void } {
  const keys = mkdtempSync(join(SCRATCH, 'pawl-keys-'))
  chmodSync(keys, 0o755)
  for (const [name, lines] of Object.entries(KEYS)) {
    writeFileSync(join(keys, name), lines.join('\n'))
    chmodSync(join(keys, name), 0o644)
  }
  // These are whole lines, because mmdebstrap would tie a bare address to the host's keyring with `signed-by`.
  const sources = mirror
    ? [`deb ${mirror} ${SUITE} main`]
    : [
        `deb http://deb.debian.org/debian ${SUITE} main`,
        `deb http://deb.debian.org/debian ${SUITE}-updates main`,
        `deb http://security.debian.org/debian-security ${SUITE}-security main`,
      ]
  return { args: [`--keyring=${keys}`, SUITE, '-', ...sources], remove: () => rmSync(keys, { recursive: true }) }
}
