import { execFileSync } from 'node:child_process'

/** What npm needs of the real environment to reach the user's registry from a throwaway home. */
export function registrySettings() {
  const passed = Object.entries(process.env).filter(([name]) => /^(NODE_EXTRA_CA_CERTS|(https?|no)_proxy)$/i.test(name))
  return {
    ...Object.fromEntries(passed),
    npm_config_registry: execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim(),
    npm_config_audit: 'false',
    npm_config_fund: 'false',
    npm_config_update_notifier: 'false',
  }
}
