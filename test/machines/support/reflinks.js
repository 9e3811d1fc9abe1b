// A project and its PAWL_HOME on one filesystem that has reflinks.
import { expect, test } from 'vitest'
import { Project } from './project.js'

/** The places for `withProject` on the guest's disk `type`, which is formatted as that. */
export function onDisk(type) {
  const disk = `/dev/disk/by-id/virtio-${type}`
  return {
    path: `/mnt/${type}/app`,
    pawlHome: `/mnt/${type}/pawl`,
    prepare: (guest) =>
      guest.asRoot(`mkfs.${type} -q ${disk}; mount --mkdir ${disk} /mnt/${type}; chown user: /mnt/${type}`),
  }
}

export function reflinkTests(current) {
  test("a snapshot shares a file's extents, also after a project where it could not, and keeps its own content", async () => {
    const { guest, pawl, pawlHome, path } = current.project
    const elsewhere = new Project(guest, { path: `/home/user/beside-${path.split('/')[2]}` })
    const project = new Project(guest, { path: `${path}-large` })
    for (const each of [elsewhere, project]) await each.create()
    const original = await project.host('head -c 4M /dev/urandom > large; sync; cksum < large')
    await pawl.workspaces.create({ project: elsewhere.path, start: false })
    const workspace = await pawl.workspaces.create({ project: project.path, start: false })

    const extentsOf = (file) => project.host(`filefrag -sv ${file} | grep -E '^ +[0-9]+:'`)
    const copy = `$(find ${pawlHome}/layers -name large)`
    expect(await extentsOf(copy)).toContain('shared')
    expect(await extentsOf(copy)).toBe(await extentsOf('large'))

    const edited = await project.host('echo edit | dd of=large conv=notrunc status=none; cksum < large')
    expect(edited).not.toBe(original)
    expect(await project.host(`cksum < ${copy}`)).toBe(original)
    expect((await workspace.status()).behind).toEqual(['large'])
  })
}
