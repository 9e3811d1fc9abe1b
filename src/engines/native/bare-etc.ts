// The /etc of a workspace with no project. Strangers may use such a workspace, so it gets only the host's files that
// programs need, and has accounts and a host name of its own.
import { existsSync, readdirSync } from 'node:fs'
import type { BytePath } from '../../model/paths.ts'
import type { Gate } from '../../model/rules.ts'
import { withoutCredentials } from '../../policy/settings-files.ts'
import { GUEST_NAME } from '../../protocol/guest.ts'
import { RESOLV_CONF } from './network-files.ts'

/** The entries of /etc that are shown, and that say nothing of the host's users, services or network. */
const SHOWN = new RegExp(
  `^(${[
    // The system and its C library. NixOS keeps /etc in `static`.
    'alternatives|ld\\.so\\..+|ld-musl-.+|(os|lsb|redhat|alpine|arch)-release|debian_version|mtab|static',
    'localtime|timezone|locale\\.(alias|conf)|services|protocols|rpc|netconfig|gai\\.conf|mime\\.types|magic(\\.mime)?',
    // Shells and terminals.
    'profile|bash\\.bashrc|bashrc|zsh|inputrc|shells|terminfo|vim|nanorc|manpath\\.config|man_db\\.conf|groff',
    // TLS.
    'ca-certificates|crypto-policies|gnutls',
    // Languages, documents and browsers.
    'python[\\d.]*|perl|php(\\.d|\\.ini)?|R|java(-.+)?|\\.java|mono|dotnet|ghc|erlang',
    'fonts|texmf|ghostscript|ImageMagick-\\d+|libreoffice|papersize|matplotlibrc|xml|sgml|chromium(\\.d)?|glvnd|vulkan|OpenCL',
  ].join('|')})$`,
)
/** The parts that are shown of the directories which also hold a host's own keys or passwords. */
const PARTS = [
  ...['certs', 'cert.pem', 'ca-bundle.pem', 'openssl.cnf'].map((name) => `/etc/ssl/${name}`),
  ...['ca-trust', 'java', 'tls/certs', 'tls/cert.pem', 'tls/openssl.cnf'].map((name) => `/etc/pki/${name}`),
  ...['m2.conf', 'logging'].map((name) => `/etc/maven/${name}`),
]
/** These name the host's package mirrors. They are shown without their logins. */
const MIRRORS = ['/etc/pip.conf', '/etc/npmrc']
const NOBODY = 65_534

export function shownInEtc(): BytePath[] {
  const names = readdirSync('/etc', 'latin1').filter((name) => SHOWN.test(name))
  return [...names.map((name) => `/etc/${name}`), ...PARTS].filter((path) => existsSync(path))
}

/** The paths at which `bareEtcFiles` may put a file. */
export function replacedInEtc(): BytePath[] {
  return [...Object.keys(ownFiles('')), ...MIRRORS]
}

/** The files of /etc that pawl writes. `read` reads a file of the host's. */
export function bareEtcFiles(home: BytePath, read: (file: BytePath) => BytePath | undefined): Gate[] {
  const mirrors = MIRRORS.flatMap((path): [BytePath, BytePath][] => {
    const text = read(path)
    return text ? [[path, withoutCredentials(text, path)]] : []
  })
  return [...Object.entries(ownFiles(home)), ...mirrors].map(([path, standIn]) => ({
    path,
    rule: 'read-only',
    standIn,
  }))
}

function ownFiles(home: BytePath): Record<BytePath, BytePath> {
  const [uid, gid] = [process.getuid?.(), process.getgid?.()]
  // Commands run with the daemon's ids. `user` comes first, so that it is also their name where they are root's.
  return {
    '/etc/passwd': `user:x:${uid}:${gid}::${home}:/bin/bash
root:x:0:0::${home}:/bin/bash
nobody:x:${NOBODY}:${NOBODY}::/nonexistent:/usr/sbin/nologin
`,
    '/etc/group': `user:x:${gid}:\nroot:x:0:\nnogroup:x:${NOBODY}:\n`,
    '/etc/nsswitch.conf': 'passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n',
    '/etc/hostname': `${GUEST_NAME}\n`,
    '/etc/hosts': `127.0.0.1 localhost\n127.0.0.1 ${GUEST_NAME}\n`,
    '/etc/resolv.conf': RESOLV_CONF,
  }
}
