// For `npm install --global GIT_URL`, npm prepares a temporary clone with a second npm, which inherits `--global`.
// That one puts a link to the clone in the package's place, while the first is unpacking dependencies there.
import { existsSync, mkdirSync, readFileSync, realpathSync, unlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'

export function mendGlobalInstall(root) {
  const { _PACOTE_NO_PREPARE_: isClone, npm_config_global: isGlobal, npm_config_global_prefix: prefix } = process.env
  const place = isClone && isGlobal && prefix && join(prefix, 'lib/node_modules/pawl')
  if (!place || !existsSync(place) || realpathSync(place) !== realpathSync(root)) return
  unlinkSync(place)
  mkdirSync(place, { recursive: true })
  // Some of what was being unpacked is lost, so the package brings its dependencies along.
  const file = join(root, 'package.json')
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, 'utf8')), bundleDependencies: true }, null, 2))
}
