import { PawlError } from './errors.ts'

export const DEFAULT_WORKSPACE = 'default'

const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/

/** Names end up in Git refs and in `A..B` ranges. */
export function isName(name: string): boolean {
  return NAME.test(name) && !/\.\.|\.$|\.lock$/.test(name)
}

export function checkName(
  what: 'workspace' | 'checkpoint' | 'terminal' | 'token' | 'task' | 'check' | 'scope',
  name: string,
): void {
  const numeric = what === 'checkpoint' && /^\d+$/.test(name)
  if (isName(name) && !numeric) return
  throw new PawlError('invalid', `${JSON.stringify(name)} cannot be the name of a ${what}`, {
    hint: numeric
      ? 'a number means a step; put a letter in the name'
      : 'use up to 64 letters, digits, dashes, underscores and single dots, starting with a letter or digit',
  })
}

export function randomName(prefix: string): string {
  return `${prefix}-${Math.random().toString(36).slice(2, 10)}`
}
