// What the plugin's own top-down tree says about each node.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

interface Node {
  title: string;
  meaning: string;
  advice?: string;
}

/** By the node's name: what it means, and what to try. */
export function findings(): Record<string, string> {
  const text = readFileSync(join(__dirname, '../../../topdown-tree.json'), 'utf8');
  const tree: Record<string, Node> = JSON.parse(text.replace(/^\/\/.*$/gm, ''));
  return Object.fromEntries(
    Object.entries(tree).map(([name, { title, meaning, advice }]) => [
      name,
      `${title}: ${meaning}. ${advice ?? ''}`.trim(),
    ]),
  );
}
