// The hosts that the user's own settings point tools at. A project's files do not count, apart from its Git remotes.

import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Env } from '../model/programs.ts'
import { TOOL_SETTINGS } from '../policy/defaults.ts'
import { canonicalHost, type Endpoint, formatEndpoint } from '../policy/hosts.ts'
import { PROXY_SETTING } from '../policy/settings-files.ts'

/** A network may answer for these names with a mirror of its own. */
const USUAL = ['registry.npmjs.org', 'registry.yarnpkg.com', 'pypi.org', 'files.pythonhosted.org']
const REGISTRIES = [
  ...USUAL,
  ...`registry.npmjs.com repo.yarnpkg.com npm.jsr.io index.crates.io static.crates.io crates.io proxy.golang.org
  sum.golang.org rubygems.org index.rubygems.org repo.maven.apache.org repo1.maven.org plugins.gradle.org
  services.gradle.org api.nuget.org repo.packagist.org conda.anaconda.org repo.anaconda.com pub.dev repo.hex.pm
  hackage.haskell.org cran.r-project.org cloud.r-project.org deb.debian.org security.debian.org archive.ubuntu.com
  security.ubuntu.com dl-cdn.alpinelinux.org`.split(/\s+/),
]
const PROJECT_SETTINGS = ['.npmrc', '.yarnrc', '.yarnrc.yml', '.cargo/config.toml', 'uv.toml']
const VARIABLE =
  /^(npm_config_.*registry|(yarn|corepack)_.*registry.*|(pip|uv)_.*(index|index_url|find_links|proxy)|goproxy)$/i
const SETTING = /^(?![ \t]*[#;])(?:.*(?:registry|index|proxy|find-links|\[url |^url\b).*|[ \t]+https?:.*)$/gim
const SYSTEM_GIT_CONFIG = '/etc/gitconfig'
const PORTS: Record<string, number> = { 'http:': 80, 'https:': 443, 'ssh:': 22, 'git:': 9418 }

export function ownEndpoints(env: Env, home: string, gitConfig: string): Endpoint[] {
  const files = settingsFiles(env, home)
  const repository = read(gitConfig)
    .split(/^[ \t]*(?=\[)/m)
    .filter((section) => /^\[(remote|http|url)\b/.test(section))
  const settings = [
    ...files.flatMap((file) => read(file).match(SETTING) ?? []),
    ...repository.flatMap((section) => section.match(/^[ \t]*((push)?url|proxy)[ \t]*=.*|^\[url .*/gim) ?? []),
    ...Object.entries(env).flatMap(([name, value]) => (VARIABLE.test(name) && value) || []),
  ]
  return [...USUAL.map((host) => ({ host, port: 443 })), ...settings.flatMap(endpointsIn)]
}

/**
 * The package mirrors that the server's settings name. Its proxies and Git servers are not among them, because a stranger
 * could reach the private network through those. Neither is a mirror that is a proxy too.
 */
export function mirrorEndpoints(env: Env): Endpoint[] {
  const texts = settingsFiles(env, undefined).map((file) => ({ file, text: read(file) }))
  const variables = Object.entries(env).map(([name, value]) => ({ name, setting: `${name}=${value}` }))
  const proxies = [...texts.map(({ text }) => text), ...variables.map(({ setting }) => setting)]
    .flatMap((text) => text.match(PROXY_SETTING) ?? [])
    .flatMap(endpointsIn)
    .map(formatEndpoint)
  const mirrors = [
    ...texts.flatMap(({ file, text }) => (file !== SYSTEM_GIT_CONFIG && text.match(SETTING)) || []),
    ...variables.flatMap(({ name, setting }) => (VARIABLE.test(name) ? setting : [])),
  ].flatMap(endpointsIn)
  return [
    ...USUAL.map((host) => ({ host, port: 443 })),
    ...mirrors.filter((mirror) => !proxies.includes(formatEndpoint(mirror))),
  ]
}

export function isCommonRegistry(host: string): boolean {
  return REGISTRIES.includes(host)
}

/** The package registries that everybody uses, and those that the settings of the user and of their project name. */
export function registryEndpoints(env: Env, home: string, project: string): Endpoint[] {
  const files = [...settingsFiles(env, home), ...PROJECT_SETTINGS.map((name) => join(project, name))]
  const settings = [
    ...files.filter((file) => !/git\/?config$/.test(file ?? '')).flatMap((file) => read(file).match(SETTING) ?? []),
    ...Object.entries(env).flatMap(([name, value]) => (VARIABLE.test(name) ? `${name}=${value}` : [])),
  ]
  // A proxy leads to the whole web. Go's leads only to modules.
  const named = settings.filter((setting) => !/^[^=]*(?<!go)proxy[^=]*=/i.test(setting)).flatMap(endpointsIn)
  return [...REGISTRIES.flatMap((host) => [80, 443].map((port) => ({ host, port }))), ...named]
}

function settingsFiles(env: Env, home: string | undefined): (string | undefined)[] {
  return [
    ...(home === undefined ? [] : TOOL_SETTINGS.map((name) => join(home, name))),
    '/etc/pip.conf',
    SYSTEM_GIT_CONFIG,
    env.PIP_CONFIG_FILE,
    env.npm_config_userconfig ?? env.NPM_CONFIG_USERCONFIG,
  ]
}

export function endpointsIn(setting: string): Endpoint[] {
  // Git's short form for SSH.
  const line = setting.replace(/(url[ \t]*=[ \t]*|url ")(?:[\w.-]+@)?([\w.-]+):(?!\/\/)/i, '$1ssh://$2/')
  return (line.match(/\b(https?|ssh|git):\/\/[^\s"',|]+/g) ?? [])
    .filter((url) => URL.canParse(url))
    .map((text) => {
      const { hostname, port, protocol } = new URL(text)
      return { host: canonicalHost(hostname), port: Number(port) || (PORTS[protocol] ?? 0) }
    })
}

/** Reads a settings file, or '' if that fails. Only the addresses in it matter, so its bytes are not decoded. */
function read(file: string | undefined): string {
  try {
    return file ? readFileSync(file, 'latin1') : ''
  } catch {
    return ''
  }
}
