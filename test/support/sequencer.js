import { BaseSequencer } from 'vitest/node'

/** Vitest starts small files last. These run long, so the other workers would have to wait for them. */
const LONGEST = /\/(vm-long\/\w+|full\/(install|kills|crashes|histories-of-commits)|test\/(model|histories))\.test\.ts$/
/** Most files of virtual machines run long, so they all start within this first part of the run. */
const PART_WITH_GUESTS = 0.8

/** Spreads each project's files over the run, so that emulated guests seldom compete with each other. */
export class Spread extends BaseSequencer {
  async sort(files) {
    const sorted = await super.sort(files)
    const place = (file) => {
      const kin = sorted.filter(({ project }) => project === file.project)
      const part = file.project.name === 'vm' ? PART_WITH_GUESTS : 1
      return LONGEST.test(file.moduleId) ? -1 : (part * kin.indexOf(file)) / kin.length
    }
    return sorted.toSorted((one, other) => place(one) - place(other))
  }
}
