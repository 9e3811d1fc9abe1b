// Fits sections of any length into a fixed size. Sizes are in bytes, which is never less than a count of characters.

export interface Section {
  title: string
  /** The most important first. */
  lines: string[]
  /** The section's share of the room, relative to the other sections that do not fit whole. */
  weight: number
  /** Where to find the rest, if the section is cut short. */
  more: string
}

const sizeOf = (lines: string[]): number => lines.reduce((sum, line) => sum + Buffer.byteLength(line) + 1, 0)

export function fitInto(given: Section[], room: number): string {
  const sections = given.filter(({ lines }) => lines.length > 0)
  const whole = ({ title, lines }: Section): string[] => ['', `## ${title}`, ...lines]
  const fitted = new Map<Section, string[]>()
  let [left, weights] = [room, sections.reduce((sum, { weight }) => sum + weight, 0)]
  // Smallest first, so that the room which a short section does not use goes to the others.
  for (const section of sections.toSorted((a, b) => sizeOf(whole(a)) / a.weight - sizeOf(whole(b)) / b.weight)) {
    const lines = cut(whole(section), Math.floor((left * section.weight) / weights), section.more)
    fitted.set(section, lines)
    left -= sizeOf(lines)
    weights -= section.weight
  }
  return sections
    .flatMap((section) => fitted.get(section) ?? [])
    .map((line) => `${line}\n`)
    .join('')
}

function cut(lines: string[], room: number, more: string): string[] {
  if (sizeOf(lines) <= room) return lines
  const last = `[cut short: see ${more}]`
  const kept: string[] = []
  let left = room - sizeOf([last])
  for (const line of lines) {
    if (sizeOf([line]) > left) {
      const part = Buffer.from(line)
        .toString('utf8', 0, Math.max(0, left - 4))
        .replace(/\ufffd+$/, '')
      if (part.length > 80 || (kept.length <= 2 && part)) kept.push(`${part}…`)
      break
    }
    kept.push(line)
    left -= sizeOf([line])
  }
  return left < 0 ? [] : [...kept, last]
}
