SELECT CASE
         WHEN r.STATUS IN ('R', 'W', 'Q') THEN 'running'
         WHEN r.STATUS IN ('D', 'E', 'M') THEN 'ended'
         ELSE 'unknown'
       END AS PLAN_STATE
FROM SNP_LP_INST i
JOIN SNP_LPI_RUN r ON r.I_LP_INST = i.I_LP_INST
WHERE i.GLOBAL_ID = ?
  AND r.NB_RUN = (SELECT MAX(a.NB_RUN) FROM SNP_LPI_RUN a WHERE a.I_LP_INST = i.I_LP_INST)
