"""What the tests of the browser of claims and of questions share."""

HOSTILE = "</script><img src=x onerror=alert(1)> & {{ x }}"
# One call follows several links, which is far quicker than a call for each.
COUNTS = """async (links) => {
  const counts = [];
  for (const link of links) {
    await new Promise((changed) => { onhashchange = changed; location.hash = link; });
    counts.push(document.getElementById("count").textContent);
  }
  return counts;
}"""


def write_outputs(results, folder, outputs):
    for output in outputs:
        made = output.make(results)
        for path, content in (*made.files.items(), *made.folder):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
    return folder


def address_of(folder):
    return (folder / "claims.html").as_uri()


def listed(page):
    return [text.split(" · ")[0] for text in page.locator("#list .detail").all_text_contents()]
