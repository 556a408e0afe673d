// The row of the host view that looks at cpustall itself.
import * as units from '@grafana/grafana-foundation-sdk/units';
import { NEEDS } from './panels';
import type { Page } from './panels';
import { health } from './store';
import type { Store } from './store';

function signals(page: Page): void {
  const description =
    'The panels of a signal that is not working stay empty. Stacks, waits, the probe and tasks ' +
    'need no PMU. For the reason and the remedy, run `cpustall doctor` on the host.';
  for (const [name, title, off] of [
    ['counters', 'Counters', 'off'],
    ['stacks', 'Stacks', 'off'],
    ['symbolizer', 'Symbolizer', 'off'],
    ['waits', 'Waits', 'off'],
    ['tasks', 'Tasks', 'off'],
    ['snapshots', 'Snapshots', 'off'],
    ['topdown', 'Top-down counters', 'off or absent'],
    ['bandwidth', 'Bandwidth', 'off or absent'],
    ['memloads', 'Load sampling', 'off or absent'],
    ['probe', 'Memory probe', 'off or absent'],
  ]) {
    const caption = {
      title,
      description,
      unit: units.NoUnit,
      needs: 'host is silent',
      width: off === 'off' ? 4 : 6,
    };
    page.signal(caption, name, off);
  }
}

export function plugin(page: Page, store: Store): void {
  const caption = { needs: NEEDS.plugin, width: 6 };
  page.collapsedRow('How is cpustall itself?');
  signals(page);
  page.lines(
    {
      ...caption,
      title: 'CPU use',
      description:
        'Of one CPU. At MaxCpuPercent sampling slows down; raise that for more samples, or lower it ' +
        'to spend less.',
      unit: units.Percent,
    },
    store.lines(health('cpu_percent')),
  );
  page.lines(
    {
      ...caption,
      title: 'Memory',
      description:
        'If it stays at MaxMemoryMiB and evicted_files rises under Drops, raise the limit.',
      unit: units.BytesIEC,
    },
    store.lines(health('memory_bytes')),
  );
  page.lines(
    {
      ...caption,
      title: 'Complete stacks',
      description:
        'Stacks that were unwound to their root. If it is low, raise StackSize; code with no unwind ' +
        'tables and no frame pointers also cuts them short.',
      unit: units.Percent,
      needs: NEEDS.stacks,
    },
    store.lines(health('complete_stacks_percent')),
  );
  page.lines(
    {
      ...caption,
      title: 'Series',
      description:
        'Values sent in each interval. At MaxSeries some are left out: narrow the Cgroup patterns, ' +
        'or turn ReportByCpu off.',
      unit: units.Short,
    },
    store.lines(health('series')),
  );
  page.points(
    {
      ...caption,
      title: 'Drops',
      description:
        'What was lost or hit a cap. Steady lost_samples make the shares less certain: lower ' +
        'Frequency or StackSize.',
      unit: units.CountsPerSecond,
      needs: 'No drop was reported',
      width: 24,
    },
    store.nonzero({ plugin: 'drops', type: 'derive', scope: 'all' }),
  );
}
