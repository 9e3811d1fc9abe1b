import { readFileSync } from 'node:fs'
import { type Command, InvalidArgumentError, Option } from 'commander'
import { decodeText } from '../../model/encoding.ts'
import { PawlError } from '../../model/errors.ts'
import { TOKEN_DISK_BYTES, TOKEN_REQUESTS } from '../../model/limits.ts'
import { formatBytes, parseSize } from '../../model/units.ts'
import { ENGINES, type EngineName } from '../../protocol/api.ts'
import { type OidcOptions, oidcSettingsOf, withOidcOptions } from '../oidc-options.ts'
import { print, say } from '../output.ts'
import { ownDaemon, serveCluster, serveUntilInterrupted } from '../serving.ts'
import { repeated, wholeNumber } from '../values.ts'

const USUAL_ADDRESS = '127.0.0.1:7411'

interface Options extends OidcOptions {
  cluster?: string
  listen?: string
  cert?: string
  key?: string
  engine?: EngineName
  disk?: number | 'none'
  requests?: number | 'none'
  allowHost?: string[]
  allowOrigin?: string[]
}

export function serve(program: Command): void {
  const verb = program
    .command('serve')
    .description("serve the API and E2B's protocol on TCP until interrupted")
    .option('--listen <host:port>', `port 0 takes any (default: ${USUAL_ADDRESS}, or any port if that is in use)`)
    .option('--cluster <file>', 'be a gateway of the cluster that this file describes')
    .option('--cert <file>', 'serve HTTPS with this certificate, as any address but loopback must')
    .option('--key <file>', 'its private key')
    .addOption(
      new Option(
        '--engine <engine>',
        'for new workspaces with no project, such as E2B sandboxes; with vm, no other is allowed (default: native)',
      ).choices(ENGINES),
    )
    .option(
      '--disk <size>',
      `the disk space that a token may use, or none (default: ${formatBytes(TOKEN_DISK_BYTES)})`,
      orNone(size),
    )
    .option(
      '--requests <n>',
      `the requests that a token may make in a second, or none (default: ${TOKEN_REQUESTS})`,
      orNone(wholeNumber('a whole number above 0, or none')),
    )
    .option('--allow-host <name>', 'also answer requests for this name, as behind a proxy', repeated)
    .option('--allow-origin <origin>', 'let pages from there call it', (text, earlier?: string[]) =>
      repeated(origin(text), earlier),
    )
  withOidcOptions(verb).action(async (options: Options) => {
    const [cert, key] = [options.cert, options.key].map((file) => file && decodeText(read(file), file))
    const hosts = options.allowHost?.map((name) => name.toLowerCase())
    const { listen, engine, allowOrigin: origins } = options
    const [disk, requests] = [options.disk, options.requests].map((limit) => (limit === 'none' ? null : limit))
    const oidc = oidcSettingsOf(verb, options, (file) => decodeText(read(file), file))
    const serving = { listen, usual: USUAL_ADDRESS, cert, key, hosts, origins, engine, disk, requests, oidc }
    const { cluster } = options
    const announce = (url: string): void => {
      print(url)
      const from = `\`pawl token create${cluster === undefined ? '' : ' --cluster FILE'}\`${oidc ? ` or from ${oidc.issuer}` : ''}`
      say(`every request needs a token from ${from}; Ctrl-C ends this`)
    }
    await (cluster === undefined
      ? serveUntilInterrupted(ownDaemon(), serving, announce)
      : serveCluster(cluster, serving, announce))
  })
}

function read(file: string): Buffer {
  try {
    return readFileSync(file)
  } catch (cause) {
    throw new PawlError('invalid', `cannot read ${file}: ${(cause as Error).message}`, { cause })
  }
}

function orNone(parse: (text: string) => number): (text: string) => number | 'none' {
  return (text) => (text === 'none' ? text : parse(text))
}

function size(text: string): number {
  const bytes = parseSize(text)
  if (bytes && Number.isSafeInteger(bytes)) return bytes
  throw new InvalidArgumentError('It takes a size such as 50GiB, or none.')
}

function origin(text: string): string {
  if (URL.canParse(text) && /^https?:/.test(text)) return new URL(text).origin
  throw new InvalidArgumentError('It takes an origin such as https://app.example.com.')
}
