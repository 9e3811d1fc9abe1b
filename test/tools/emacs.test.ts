// Emacs edits a workspace through TRAMP, which drives a shell on a terminal.
import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'
import { installSsh } from '../support/ssh.ts'

test('Emacs saves a file and runs Git in the workspace', () => {
  const box = new Playground()
  box.inside('echo pending > lib/alpha')
  const host = installSsh(box)
  const program = `(progn (find-file "/ssh:${host}:${box.project}/lib/alpha") (insert "edited ") (save-buffer)
    (princ (shell-command-to-string "git status --short")))`
  const { status, stdout, stderr } = box.exec('emacs', ['-Q', '--batch', '--eval', program])
  expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: ' M alpha\n' })
  expect(box.inside('cat lib/alpha')).toBe('edited pending\n')
  expect(box.pending()).toEqual(['modified lib/alpha'])
  expect(box.host('cat lib/alpha')).toBe('alpha\n')
})
