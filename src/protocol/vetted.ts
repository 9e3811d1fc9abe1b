// Zod schemas for validating what comes from a guest or an export, since neither is trusted.
import { z } from 'zod'
import { PATH_BYTES } from '../model/limits.ts'

export const whole = z.int().min(0)
export const text = z.string().max(64 * PATH_BYTES)

export const anyList = z.custom<unknown[]>(Array.isArray)
/** An array schema that throws at the first invalid item, where `z.array` could list millions of errors. */
export const list = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  anyList.transform((items) => items.map((each) => item.parse(each)))

export function isFileName(name: string): boolean {
  return /^[^\0/\u0100-\uffff]{1,255}$/.test(name) && name !== '.' && name !== '..'
}

export function isPlainPath(path: string): boolean {
  return path === '/' || (path.startsWith('/') && path.slice(1).split('/').every(isFileName))
}

export const metadata = {
  mode: whole.max(0o7777),
  mtime: z.string().regex(/^-?\d{1,27}$/),
  owner: z
    .string()
    .regex(/^\d{1,10}:\d{1,10}$/)
    .optional(),
}
export const linkTarget = z.string().regex(/^[^\0\u0100-\uffff]{1,4095}$/)
export const program = { pid: whole, exe: text }
export const effectTable = z.object({
  programs: list(z.object({ ...program, parent: whole.optional() })),
  subjects: list(text),
  rows: list(whole),
})
