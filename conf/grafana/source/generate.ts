// Usage: node generate.js DIRECTORY. Writes DIRECTORY/STORE/host.json and fleet.json.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fleetDashboard } from './fleet';
import { graphite } from './graphite';
import { hostDashboard } from './host';
import { influxdb } from './influxdb';
import { prometheus } from './prometheus';

for (const store of [prometheus, influxdb, graphite]) {
  const directory = join(process.argv[2], store.type);
  mkdirSync(directory, { recursive: true });
  for (const [name, build] of Object.entries({ host: hostDashboard, fleet: fleetDashboard })) {
    writeFileSync(join(directory, `${name}.json`), `${JSON.stringify(build(store), null, 2)}\n`);
  }
}
