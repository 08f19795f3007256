// Grades a reply. `labels`, `stop`, `several` and `strict` come from the run.
const expected = context.vars.expected.pieces?.join('') ?? context.vars.expected;
const parsed = (text) => { try { return JSON.parse(text); } catch { return text; } };
const calls = output?.tool_calls ?? (Array.isArray(output) && output[0]?.function ? output : null);
const line = ({ function: f }) => JSON.stringify({ name: f.name, arguments: parsed(f.arguments) });
const isText = typeof output === 'string';
let reply = calls?.map(line).join('\n') ?? (isText ? output : JSON.stringify(output ?? ''));
reply = reply
  .replace(/<(think|thinking|thought|reasoning)>.*?(<\/\1>|$)/gis, '')
  .replace(/^.*<\/(think|thinking|thought|reasoning)>/is, '');
reply = stop.reduce((text, mark) => text.split(mark)[0], reply).trim();
const fold = (text) => text.normalize('NFKC').toUpperCase().toLowerCase();
const spaced = (text) => fold(text).replace(/[\u3040-\u30ff\u3400-\u9fff]/g, ' $& ');

if (!labels.length) { // The metric is `exact`.
  const around = /^["'`*.,;:!?()[\]“”‘’«»。、]+|["'`*.,;:!?()[\]“”‘’«»。、]+$/g;
  const word = (piece) => piece.replace(/^\.(?=\d)/, '0.').replace(around, '');
  const words = (text) => spaced(text).split(/\s+/).map(word).filter(Boolean).join(' ');
  // promptfoo parses some replies as JSON, and their spacing is lost.
  const same = (text) => (isText ? text.trim() : text.replace(/\s/g, ''));
  const gist = (text) => (strict ? same(text) : words(same(text)) || text.trim().split(/\s+/).join(' '));
  return (several ? JSON.parse(expected) : [expected]).some((right) => gist(reply) === gist(right));
}

// As in promptshear, prose becomes an outline in which @2 stands for the label with index 2.
const EVERYDAY = /\b(a|^A|I|[Nn]o) (?!(is|because|since|or|and|rather|it|this|the)\b)(?=[a-z])/g;
const TOKEN = /(?<![\p{L}\d])-?\d+(\.\d+)?(?!\p{L})|[\p{L}\d]+('\p{L}+)*[+#]*|[.,;:!?()\n\/-]|[^\p{ASCII}\p{M}\p{P}\s]/gu;
const tokens = (text) => spaced(text).replace(/n['’]t\b/g, ' not').match(TOKEN) ?? [];
const spelling = (label) => tokens(label).filter((token) => !/^[\p{P}\n]$/u.test(token));
const joint = (label) => ` (?:[/()${label.replace(/[^.,:]/g, '')}-] )*`;
const rank = (label) => 1000 * spelling(label).join(' ').length + reply.includes(label) * label.length;
const longestFirst = labels.map((label, index) => [label, index]).sort(([a], [b]) => rank(b) - rank(a));
const named = (text) => [...(text ?? '').matchAll(/@(\d+)/g)].map((match) => labels[match[1]]);
const only = (found) => (new Set(found).size === 1 ? found[0] : undefined);
const bare = (text) => {
  const plain = text.replace(/^[\s.!?*"]+|[\s.!?*"]+$/g, '');
  return [text.trim(), plain].find((own) => labels.includes(own)) ?? labels.find((l) => fold(l) === fold(plain));
};
const prose = (text) => {
  let outline = ` ${tokens(text.trim().replace(EVERYDAY, '').replace(/[—–]/g, ' - ')).join(' ')} `;
  for (const [label, index] of longestFirst.filter(([label]) => spelling(label).length)) {
    const words = spelling(label).map((word) => word.replace(/[.+$^|]/g, '\\$&'));
    outline = outline.replace(new RegExp(`(?<= )${words.join(joint(label))}(?= )`, 'g'), `@${index}`);
  }
  const strike = (pattern) => { outline = outline.replace(pattern, (match) => match.replace(/@\d+/g, '_')); };
  strike(/(?<= )(scale (of|from) \S+ (to|-) \S+|out of @\d+|(if|whether|although|though|while|than) [^.,;:\n]*)/g);
  strike(/(?<=^|[.!?\n])[^.!?\n]*\?/g);
  strike(/ (not|never|neither|nor|non -) ((?!but |so )[\w']+ ){0,6}@\d+( (or|nor) @\d+)*|@\d+ (is|does) (not|wrong) /g);
  strike(/@\d+( , @\d+)*(( [.,])? (or|and)( maybe)? @\d+)+|@\d+( , @\d+)+(?! \w)|@\d+ or $/g);
  if (!/(?<![@\d])[a-z\d]/.test(outline)) return only(named(outline));
  const first = outline.match(/^ ((answer|label) : )?@\d+ (\. )?\n/)?.[0];
  const cues = outline.match(/(answer|label|class|category|classification|verdict) ((is|:|\n|would|be|\() )+@\d+/g);
  const leading = outline.match(/^ (\( )?@\d+ (?=[.,;:!()-]|(because|since|as|but|rather|not|it|this|the) )/)?.[0];
  const stated = outline.match(/(:|is|as|say|choose) @\d+ (?=$|[.,;!\n]|because )/)?.[0];
  return named(first ?? cues?.at(-1) ?? leading ?? stated)[0] ?? only(named(outline));
};

// JSON fields and tags come first, and those named as answers before the others.
const ANSWER = /(?<![a-z])(answer|label|class|category|classification|prediction|result|verdict|decision|output)(?![a-z])/i;
const ASIDE = /(?<![a-z])(reasons?|reasoning|why|explanation|rationale|analysis|justification|thoughts?|notes?|evidence|confidence|probability|id|options|alternatives?|scratchpad)(?![a-z])/i;
const FIELD = /["']([^"'\n]*)["']\s*:\s*("(?:[^"\\]|\\.)*"?|'[^']*'?|\[[^\]{]*\]|[\w.+-]+)|<(\w+)>([^<]*)(?:<\/\3>|$)/g;
const fields = [...reply.matchAll(FIELD)]
  .map(([, key, value, tag, text]) => [key ?? tag, value?.[0] === '"' ? parsed(value) : (value ?? text)])
  .filter(([key]) => !ASIDE.test(key));
const flags = fields.filter(([, value]) => /^(true|false)$/i.test(value));
const flagged = flags.map(([key, value]) => (/^f/i.test(value) ? 'not ' : '') + key.replace(/^is_/, '')).join(', ');
const values = (some) => some.map(([, value]) => value);
const answers = values(fields.filter(([key]) => ANSWER.test(key)).sort(([a], [b]) => a.length - b.length));
const whole = values(fields).filter((value) => bare(value));
const others = answers.length ? [] : [...values(fields), flagged];
const rest = reply.replace(/\{\s*["'](.*\}|.*)/s, '\n').replace(FIELD, '\n');
const found = [...answers, ...whole, ...others, rest].map((text) => bare(text) ?? prose(text));
return (bare(reply) ?? found.find(Boolean)) === expected;
