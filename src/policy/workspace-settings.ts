// Reads the settings in pawl.yaml for a workspace's engine, image, setup, services, idle timeout and resources.

import { isMap, isSeq } from 'yaml'
import { cli, prose } from '../model/hints.ts'
import { LEAST_CPUS, LEAST_MEMORY } from '../model/limits.ts'
import { isName, isPackage } from '../model/names.ts'
import type { PolicySettings, ServiceSettings } from '../model/policy/settings.ts'
import { formatBytes, parseNumber, parseSize, shellWord } from '../model/units.ts'
import { isBlank, type PolicyDocument, type Readers, word } from './document.ts'
import type { Policy, Service } from './policy.ts'

type WorkspaceSettings = Pick<
  PolicySettings,
  'engine' | 'image' | 'setup' | 'services' | 'idleTimeoutSeconds' | 'resources'
>

export function workspaceReaders(yaml: PolicyDocument, policy: Policy): Readers<WorkspaceSettings> {
  const atLeast = (least: number, amount: number | undefined, node: unknown, problem: string): number =>
    amount !== undefined && amount >= least ? amount : yaml.refuse(node, problem)
  return {
    engine: (value) => (policy.engine = yaml.choice(value, ['native', 'vm'] as const)),
    image: (value) => (policy.image = readImage(yaml, value)),
    setup: (value) => (policy.setup = yaml.list(value).map((item) => command(yaml, item))),
    services: (value) => {
      const own = readServices(yaml, value)
      policy.services = [...policy.services.filter(({ name }) => !own.some((each) => each.name === name)), ...own]
    },
    idleTimeoutSeconds: (value) => {
      const problem = '`idleTimeoutSeconds` is 1 or more, or null for never'
      policy.idleTimeoutSeconds = isBlank(value) ? null : atLeast(1, parseNumber(word(value)), value, problem)
    },
    resources: (value) =>
      yaml.read<WorkspaceSettings['resources']>(value, 'resources: { cpus: 2, memory: 2GiB }', {
        cpus: (node) =>
          (policy.resources.cpus = atLeast(LEAST_CPUS, parseNumber(word(node)), node, '`cpus` is like 2 or 0.5')),
        memory: (node) => {
          const problem = `\`memory\` is like 512MiB or 2GiB, and at least ${formatBytes(LEAST_MEMORY)}`
          policy.resources.memory = atLeast(LEAST_MEMORY, parseSize(word(node)), node, problem)
        },
      }),
  }
}

function readImage(yaml: PolicyDocument, node: unknown): Policy['image'] {
  const example = 'image: { packages: [redis-server] }'
  if (!isMap(node))
    return isName(word(node))
      ? { name: word(node) }
      : yaml.refuse(node, prose`\`image\` is a name from ${cli`image ls`}, or like \`${example}\``)
  const packages: string[] = []
  const add = (item: unknown): void => {
    const names = yaml
      .text(item)
      .toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean)
    const odd = names.find((name) => !isPackage(name))
    if (odd) yaml.refuse(item, `\`${odd}\` cannot be the name of a Debian package`)
    packages.push(...names)
  }
  yaml.read<Exclude<WorkspaceSettings['image'], string>>(node, example, {
    packages: (list) => yaml.list(list).forEach(add),
  })
  return { packages }
}

function readServices(yaml: PolicyDocument, node: unknown): Service[] {
  const example = 'web: { run: npm run dev, port: 3000 }'
  const ports = new Set<number>()
  return yaml.entries(node, example).map(({ name, key, value }) => {
    if (!isName(name)) yaml.refuse(key, 'the name of a service has letters, digits, dashes and underscores')
    if (!isMap(value) && !isBlank(value)) return { name, run: command(yaml, value) }
    const service: Service = { name, run: '' }
    yaml.read<ServiceSettings>(value, example, {
      run: (run) => (service.run = command(yaml, run)),
      port: (given) => {
        const port = /^\d+$/.test(word(given)) ? Number(word(given)) : 0
        if (port < 1 || port > 65_535) yaml.refuse(given, '`port` is a number from 1 to 65535')
        if (ports.has(port)) yaml.refuse(given, `another service has port ${port}`)
        ports.add(port)
        service.port = port
      },
    })
    return service.run ? service : yaml.refuse(key, `a service needs \`run\`, as in \`${example}\``)
  })
}

/** Reads a command, given as a shell line or as a list of words, and returns it as a shell line. */
export function command(yaml: PolicyDocument, node: unknown): string {
  if (isMap(node)) yaml.refuse(node, 'expected a command; put quotes around one that has `: ` in it')
  return isSeq(node) ? node.items.map((item) => shellWord(yaml.text(item))).join(' ') : yaml.text(node)
}
