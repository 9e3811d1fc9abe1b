// What every control plane must do with templates.
import { expect, test } from 'vitest'

const race = (call) => Promise.all(Array.from({ length: 24 }, (_, at) => call(at)))

/** Declares the tests. `open` returns an empty control plane. */
export function templateConformance(open) {
  test("one caller saves a template, and one replaces it, under its tenant's own name", async () => {
    const { templates } = await open()
    for (const revision of [1, 2]) {
      const seen = await templates.get('a', 't')
      const won = await race((at) => templates.swap('a', 't', seen, { id: seen?.id ?? `${at}`, revision, at }))
      expect(won.filter(Boolean)).toHaveLength(1)
      expect(await templates.list('a')).toMatchObject([{ revision, at: won.indexOf(true) }])
    }
    const [saved] = await templates.list()
    expect([await templates.withId(saved.id), await templates.list('b')]).toEqual([saved, []])
    expect(await templates.swap('b', 't', saved, undefined)).toBe(false)
    expect(await templates.swap('a', 't', saved, undefined)).toBe(true)
    expect(await templates.list()).toEqual([])
  })
}
