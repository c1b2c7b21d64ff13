id: llm.citation_required_v1
title: A factual answer cites its sources
statement: Most sentences of an answer cite a reference that the answer lists. Opinion pieces are exempt.
witnesses:
  - name: citations_cover_claims
    language: python
    env:
      ANSWER_PATH: inputs/answer-cited.json
      DOC_CLASS: factual
      MIN_COVERAGE: 0.75
    code: |
      import json, os, re, sys
      from pathlib import Path

      if os.environ["DOC_CLASS"] == "opinion":
          print(json.dumps({"status": "SKIP", "why": "an opinion needs no citations"}))
          sys.exit(0)

      answer = json.loads(Path(os.environ["ANSWER_PATH"]).read_text())
      listed = {str(reference["id"]) for reference in answer["references"]}
      sentences = re.split(r"(?<=[.!?])\s+", answer["text"].strip())
      cited = [sentence for sentence in sentences if listed & set(re.findall(r"\[(\w+)\]", sentence))]
      enough = len(cited) >= float(os.environ["MIN_COVERAGE"]) * len(sentences)

      print(json.dumps({"status": "PASS" if enough else "FAIL", "sentences": len(sentences), "cited": len(cited)}))
      sys.exit(0 if enough else 1)
