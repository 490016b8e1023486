d <- data.frame(id = 1:4, twice = 1, twice = 2, check.names = FALSE)
extra <- list(
  spss = haven::labelled_spss(c(50, -99, 60, 999), c(refused = -99), na_values = -99, na_range = c(900, Inf)),
  big = bit64::as.integer64(c("9007199254740993", "5", NA, "-3")),
  text = haven::labelled(c("b", "a", "b", NA), c(Beta = "a", Alpha = "b")),
  weeks = as.difftime(1:4, units = "weeks"),
  day = as.Date("2020-01-01") + 0:3,
  moment = as.POSIXct("2020-01-01 12:00", tz = "America/New_York") + 0:3,
  month = structure(2020 + 0:3 / 12, class = "yearmon"),
  surv = survival::Surv(1:4, c(1, 0, 1, 0)),
  list = list(1, 2:3, "a", NULL)
)
saveRDS(structure(c(d, extra), class = "data.frame", row.names = 1:4), "classes.rds")
