// Variables that keep a tool working as it does on the host.
import { existsSync, readFileSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native } from '../../model/paths.ts'

/**
 * Points pnpm at the store that the project was installed from. Hard links cannot cross overlays, so pnpm would
 * otherwise move to a new store, and then refuse the existing install. Given the old store, it copies instead.
 */
export function toolSettings(project: BytePath): Record<string, string> {
  const file = native(child(project, 'node_modules/.modules.yaml'))
  // Most projects have no such file, and checking first is quicker than catching an error.
  const modules = existsSync(file) && tolerate([...VANISHED, 'EACCES', 'EISDIR'], () => readFileSync(file, 'utf8'))
  const store = modules && /^\s*"?storeDir"?: ["']?(\/.*?)\/v\d+["']?,?$/m.exec(modules)?.[1]
  return store ? { npm_config_store_dir: store, pnpm_config_store_dir: store } : {}
}
