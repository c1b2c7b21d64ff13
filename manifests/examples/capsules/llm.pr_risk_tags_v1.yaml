id: llm.pr_risk_tags_v1
title: A review answers every risk that its diff takes
statement: For each kind of risk that a change touches, its review names the risk and says how it is mitigated.
witnesses:
  - name: pr_review_covers_risks
    language: python
    env:
      DIFF_PATH: inputs/change.diff
      REVIEW_PATH: inputs/review-good.md
    code: |
      import json, os, re, sys
      from pathlib import Path

      SIGNS = {
          "auth": r"password|token|session|permission",
          "database": r"\b(select|insert|update|delete)\b.*\b(from|into|set)\b|alter table",
          "network": r"https?://|requests\.|socket",
          "concurrency": r"thread|\block\b|asyncio",
      }
      diff = Path(os.environ["DIFF_PATH"]).read_text().lower().splitlines()
      changed = "\n".join(line for line in diff if re.match(r"[+-](?![+-])", line))
      touched = [risk for risk, sign in SIGNS.items() if re.search(sign, changed)]

      # One paragraph must both name the risk and give its mitigation.
      paragraphs = Path(os.environ["REVIEW_PATH"]).read_text().lower().split("\n\n")
      answers = [text for text in paragraphs if re.search(r"mitigation:\s*\w", text)]
      unanswered = [risk for risk in touched if not any(f"risk: {risk}" in text for text in answers)]

      print(json.dumps({"status": "FAIL" if unanswered else "PASS", "touched": touched, "unanswered": unanswered}))
      sys.exit(1 if unanswered else 0)
