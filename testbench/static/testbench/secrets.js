// What a draft may keep of a control's value. A password, a file and these are secrets:
//
//   data-secret             The whole value
//   data-secret="named"     The whole value, if its label is a credential's name, such as api_key
//   data-secret="row"       The whole value, while the select in its `.row` is set to "secret"
//   data-secret="address"   A URL's password and query values, and the values of flags such as --api-key
//   data-secret="headers"   The value on each line, except for headers that are known to be harmless
//   data-secret="json"      The members named like a credential, and those listed in `data-secret-members`
//
// A {{variable}}, and the mask that stands for a stored secret, give nothing away and are kept.

const HARMLESS = /^\s*(((Bearer|Basic|Token) )?\{\{[^{}]*\}\}|\*{8}|)\s*$/i;
// The names by which the portal redacts its records.
const CREDENTIAL = /(pass(word|wd|phrase)|secret|(api|access|private|secret)[_-]?key|authorization|cookie|credentials?|(?<!progress|page|page_)token)$/i;
const HARMLESS_HEADER = /^\s*(accept|content-type|user-agent|origin|mcp-(protocol-version|method|name))\s*$/i;

const blanked = (value) => (HARMLESS.test(value) ? value : "");

function addressWithoutSecrets(text) {
  return text
    .replace(/(\/\/(?:[^\s/:@]*:)?)([^\s/]*)(?=@)/g, (_, start, password) => start + blanked(password))
    .replace(/([?&][^\s=&]*=)(\{\{[^{}]*\}\}|[^\s&]*)/g, (_, start, value) => start + blanked(value))
    .replace(/(?<=^|\s)(-[\w-]+)([= ]+)(?!-)("[^"]*"?|'[^']*'?|\{\{[^{}]*\}\}|\S+)/g, (all, flag, gap, value) =>
      CREDENTIAL.test(flag) ? flag + gap + blanked(value) : all,
    );
}

function headersWithoutSecrets(text) {
  return text.replace(/^([^:\n]*)(: *)(.*)$/gm, (line, name, colon, value) =>
    HARMLESS_HEADER.test(name) ? line : name + colon + blanked(value),
  );
}

/** Works on the text, which may be half typed and whose numbers must keep their digits. */
function jsonWithoutSecrets(text, members) {
  return text.replace(/"([^"\\\n]*)"(\s*:\s*)(?:"((?:[^"\\\n]|\\.)*)"?|-?\d[\d.]*)/g, (all, name, colon, string) => {
    const isSecret = members.includes(name) || CREDENTIAL.test(name);
    return isSecret && !HARMLESS.test(string ?? all) ? `"${name}"${colon}""` : all;
  });
}

export function withoutSecrets(control) {
  const { value, type, dataset } = control;
  if (type === "file") return "";
  if (type === "password") return blanked(value);
  switch (dataset.secret) {
    case undefined:
      return value;
    case "named":
      return CREDENTIAL.test(control.ariaLabel) ? blanked(value) : value;
    case "row":
      return control.closest(".row").querySelector("select").value === "secret" ? blanked(value) : value;
    case "address":
      return addressWithoutSecrets(value);
    case "headers":
      return headersWithoutSecrets(value);
    case "json":
      if (CREDENTIAL.test(control.ariaLabel)) return blanked(value);
      return jsonWithoutSecrets(value, JSON.parse(dataset.secretMembers ?? "[]"));
    default:
      return blanked(value);
  }
}
