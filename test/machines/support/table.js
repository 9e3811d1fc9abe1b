// A Vitest reporter that ends the run with a table of what was tested on what.
import { basename } from 'node:path'

const HEADINGS = ['Machine', 'Kernel', 'Filesystem', 'Tests', 'Result', 'Time']

export default class Table {
  onTestRunEnd(files) {
    const rows = [HEADINGS, ...files.flatMap(rowsOf)]
    const widths = HEADINGS.map((_, column) => Math.max(...rows.map((row) => row[column].length)))
    rows.splice(
      1,
      0,
      widths.map((width) => '-'.repeat(width)),
    )
    for (const row of rows) console.log(`| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`)
  }
}

/** A row for each group of tests, and one for the rest of the file's time. */
function rowsOf(file) {
  const machine = basename(file.moduleId, '.test.ts')
  const groups = [...file.children.suites()].filter((group) => group.state() !== 'skipped')
  const rows = groups.map((group) => {
    const tests = [...group.children.allTests()]
    const { kernel = '', filesystem = '' } = tests.map((test) => test.meta()).find((meta) => meta.kernel) ?? {}
    const passed = tests.filter((test) => test.result().state === 'passed').length
    const result = `${group.state() === 'failed' ? 'FAILED: ' : ''}${passed} of ${tests.length} passed`
    return [machine, kernel, filesystem, group.name, result, seconds(durationOf(group))]
  })
  const rest = groups.reduce((left, group) => left - durationOf(group), file.diagnostic().duration)
  return [[machine, '', '', 'boot and install', file.errors().length ? 'FAILED' : 'passed', seconds(rest)], ...rows]
}

function durationOf(group) {
  return group.task.result?.duration ?? 0
}

function seconds(milliseconds) {
  return `${Math.round(milliseconds / 1000)} s`
}
