// Queries for the profiles that `cpustall push` sends.
import { DataqueryBuilder } from '@grafana/grafana-foundation-sdk/grafanapyroscope';
import type { Hosts, Query, Store, TimedEvent } from './store';

export const PYROSCOPE = 'grafana-pyroscope-datasource';

const PROFILE_TYPES = {
  cpu: 'process_cpu:cpu:nanoseconds:cpu:nanoseconds',
  wait: 'wait:wait:nanoseconds:wait:nanoseconds',
};

/** The label scopes lists, between commas, each scope that a sample is in. */
export function profileQuery(event: TimedEvent, hosts: Hosts, store: Store): Query {
  const selector =
    hosts === 'host'
      ? `{${store.profileHostLabel}="$host", scopes=~".*,$scope,.*"}`
      : '{scopes=~".*,all,.*"}';
  return new DataqueryBuilder()
    .queryType('profile')
    .profileTypeId(PROFILE_TYPES[event])
    .labelSelector(selector);
}
