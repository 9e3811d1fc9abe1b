import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'

// systemd's NSS module, through which systemd-homed's users are found, also reads records from /run/userdb.
test('a user who is not in /etc/passwd has a name, a home and a shell in a workspace', async () => {
  const box = new Playground()
  const [id, userName] = [60123, 'ada@corp']
  const user = { userName, uid: id, gid: id, realName: 'Åda King', homeDirectory: box.home, shell: '/bin/bash' }
  writeFileSync(join(box.root, 'user'), JSON.stringify(user))
  writeFileSync(join(box.root, 'group'), JSON.stringify({ groupName: 'staffers', gid: id }))
  writeFileSync(
    join(box.root, 'nsswitch.conf'),
    'passwd: sss [UNAVAIL=continue] files systemd\ngroup:sss systemd\nhosts: files\n',
  )
  const setUp = `mount -n -t tmpfs none /run; mkdir /run/userdb; cd '${box.root}'; mount -n --bind nsswitch.conf /etc/nsswitch.conf
    for key in ${id} ${userName}; do cp user /run/userdb/$key.user; done
    for key in ${id} staffers; do cp group /run/userdb/$key.group; done; echo up; exec cat`
  const { child, until } = box.start('unshare', ['-Urm', 'sh', '-ec', setUp])
  await until('up')
  box.prefix =
    `nsenter -t ${child.pid} -U -m --preserve-credentials unshare --map-user=${id} --map-group=${id} env -C`.split(' ')
  box.prefix.push(box.project)
  box.host('git config --global --unset user.name')

  const script = `whoami; id -gn; node -p 'JSON.stringify(os.userInfo())'; git var GIT_AUTHOR_IDENT | cut -d'<' -f1
    ssh -F none -G -T box.invalid | grep '^user '`
  const onHost = box.host(script)
  expect(onHost).toMatch(/^ada@corp\nstaffers\n.*"shell":"\/bin\/bash".*\nÅda King \nuser ada@corp\n$/)
  expect(box.inside(script)).toBe(onHost)
  expect(box.json('log').at(-1).actor).toBe(userName)
  expect(box.inside('grep -v ^hosts /etc/nsswitch.conf').split(/ *\n/)).toEqual([
    'passwd: files systemd',
    'group: files systemd',
    '',
  ])
  expect(box.pending()).toEqual([])
})
